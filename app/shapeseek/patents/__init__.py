"""Patent publication numbers and classification codes."""
