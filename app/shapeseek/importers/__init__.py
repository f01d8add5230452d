"""Parse directories, archives, manifests, annotations and USPTO packages into an ImportPlan."""
