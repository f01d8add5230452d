"""The use cases: add, search and the rest, free of HTTP and of the command line."""
