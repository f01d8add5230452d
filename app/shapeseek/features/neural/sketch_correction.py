"""Removing the style of a rough sketch from a SigLIP 2 base embedding.

Sketching an object moves its embedding by about the same offset, whatever the object is. A vector's
position along that offset is limited, so no sketch has to be detected.
"""

from functools import cache
from pathlib import Path

import numpy as np

from shapeseek.core.arrays import Array

CORRECTION_PATH = Path(__file__).with_suffix(".npz")  # made by tools/make_sketch_correction.py
# On a scale from 0 (the training drawings) to 1 (their sketches), this is typical of a patent
# drawing. Lower alters more clean drawings, and higher leaves more of a sketch's style.
_MAX_ROUGHNESS = 0.45


@cache
def _load_correction() -> tuple[Array, Array]:
    with np.load(CORRECTION_PATH) as arrays:
        return arrays["drawing_mean"], arrays["sketch_offset"]


def correct_sketch_style(vector: Array) -> Array:
    drawing_mean, sketch_offset = _load_correction()
    roughness = (vector - drawing_mean) @ sketch_offset / (sketch_offset @ sketch_offset)
    corrected: Array = vector - max(roughness - _MAX_ROUGHNESS, 0) * sketch_offset
    return corrected
