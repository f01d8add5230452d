"""Search by example, in one collection or several."""
