"""`Client`'s queries and their results."""
