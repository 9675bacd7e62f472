"""Measures the tensors that the hooks see, numbers their steps, and queues the records."""
