"""Decoding of image and PDF files, and PNG encoding."""
