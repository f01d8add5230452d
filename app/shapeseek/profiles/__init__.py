"""What each profile does: its segmentation, stored descriptors and default ranking."""
