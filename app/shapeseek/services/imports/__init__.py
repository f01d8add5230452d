"""Execute an `ImportPlan`: as a job for an uploaded archive, in process, or as a dry run."""
