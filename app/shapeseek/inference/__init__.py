"""Pretrained image and text encoders on ONNX Runtime: download, conversion and execution."""
