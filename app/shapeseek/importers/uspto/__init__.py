"""Readers of USPTO grant and application packages."""

from shapeseek.importers.uspto.legacy import is_legacy_package, read_legacy_package
from shapeseek.importers.uspto.xml_v4 import USPTO_ROOTS, read_xml_package

__all__ = ["USPTO_ROOTS", "is_legacy_package", "read_legacy_package", "read_xml_package"]
