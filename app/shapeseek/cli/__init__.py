"""The command line. Commands import their dependencies when they run, so --help is fast."""
