"""The embedded mode: the API inside the caller's process, for `Client(path=...)`."""
