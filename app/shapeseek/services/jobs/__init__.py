"""Starting, running and inspecting background jobs."""
