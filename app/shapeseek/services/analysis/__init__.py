"""Jobs that analyze a collection: duplicates, label issues, clusters, outliers and maps."""
