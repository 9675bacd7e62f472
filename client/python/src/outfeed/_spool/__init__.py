"""Where batches wait for the server: in memory, and in the files that docs/spool.md specifies."""
