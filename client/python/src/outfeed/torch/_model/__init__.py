"""Finds a model's modules and weights, however it is wrapped, sharded or compiled, and hooks them."""
