"""The commands that check the product: lint, test, crash, sanitize, fuzz and bench."""
