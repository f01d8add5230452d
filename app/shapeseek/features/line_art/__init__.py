"""Descriptors of line drawings: local primitive histograms, baselines and global features."""
