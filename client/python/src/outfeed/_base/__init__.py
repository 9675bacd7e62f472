"""What all other parts use: the API's messages, errors, text, arrays and threads."""
