"""The names that the top-level package exports."""

import shapeseek
from shapeseek import features


def test_package_exports_compute_descriptor_lazily():
    assert "compute_descriptor" not in vars(shapeseek)
    assert shapeseek.compute_descriptor is features.compute_descriptor


def test_package_with_unknown_name_has_no_attribute():
    assert not hasattr(shapeseek, "missing")
