"""What the watcher reports so that the server can name the cause of a fault."""
