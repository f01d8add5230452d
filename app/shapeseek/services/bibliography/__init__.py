"""Bibliographic data of patent PDFs: reading it, and merging it into documents."""
