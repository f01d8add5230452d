"""Managing collections, and adding, reading, changing and deleting their contents."""
