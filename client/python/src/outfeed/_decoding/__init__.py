"""CTC decoding, scoring and alignment, which the server does."""
