"""Inspecting raw frames with an anomaly model, and training and versioning that model."""
