"""Browser tests. They form a package so that they share one browser."""
