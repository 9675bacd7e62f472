"""The way to a server: the connection, the ingest stream, and the uploading of spools."""
