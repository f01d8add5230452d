"""The filter language, evaluated on a catalog."""
