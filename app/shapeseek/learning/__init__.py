"""Models fitted on a collection: feature fusion, metric learning, calibration and diffusion."""
