"""The scheduler of background work, the registry of job kinds, and start-up warm-up."""
