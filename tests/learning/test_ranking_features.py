"""Invariances of the descriptors that ranking relies on."""

import numpy as np
import pytest

from shapeseek.features.contour import height_functions
from shapeseek.features.region_context import RegionContext
from shapeseek.features.registry import get_descriptor_spec
from shapeseek.imaging.run_length import find_runs
from shapeseek.imaging.synthetic import generate_defect, generate_drawing


def test_alignment_distance_shifted_reflected_contour_is_near_zero():
    query, other = (
        height_functions.extract_contour_variants(generate_defect("stain", seed)[1] > 0)
        for seed in (1, 2)
    )
    transformed = np.roll(query[:, ::-1] * [1, -1], 37 * 2, axis=1) @ [[0.6, 0.8], [-0.8, 0.6]]
    stored = np.stack(
        [
            height_functions.compute_height_sequences(transformed),
            height_functions.compute_height_sequences(other),
        ]
    )
    same_distance, other_distance = height_functions.compute_alignment_distances(query, stored)
    assert same_distance < 0.01
    assert other_distance > 0.1


@pytest.mark.parametrize("name", ["motifs", "outline", "line-pairs"])
def test_global_descriptor_rotated_reflected_scaled_drawing_stays_close(name):
    spec = get_descriptor_spec(name)

    def compute_vector(pixels):
        return spec.encode(spec.extract(RegionContext(find_runs(pixels == 0))))

    original, other = (compute_vector(generate_drawing(kind, 1)) for kind in ("flowchart", "truss"))
    transformed = compute_vector(np.rot90(generate_drawing("flowchart", 1, 1400, 6))[::-1])
    assert np.linalg.norm(original - transformed) < np.linalg.norm(original - other) / 3
