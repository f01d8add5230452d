"""Edge, color and texture descriptors of an image."""
