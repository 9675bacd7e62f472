"""How a job ended, as told by its exceptions, its exit status and its signals."""
