"""From a packed model input to the stored vector."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.neural.model_input import ModelInput, NeuralParams
from shapeseek.features.neural.sketch_correction import correct_sketch_style

# The last blocks specialize in the training objective; earlier ones retain more of the shape.
_DRAWING_DEPTH = 10 / 12
# SigLIP 2 base keeps global state in the patches at these positions of its 14 x 14 grid. Omitting
# them costs 0.1 mAP, while omitting three quarters of the other blank patches costs 0.004.
_REGISTER_INDICES = (
    0, 1, 10, 11, 12, 13, 14, 26, 27, 28, 41, 55,
    69, 125, 153, 154, 167, 181, 182, 183, 192, 194, 195,
)  # fmt: skip


class Encoder(Protocol):
    def encode(
        self,
        image: Array,
        grid_shape: tuple[int, int],
        patch_indices: Array | None = None,
        depths: Sequence[float] = (1.0,),
    ) -> tuple[Array, list[Array]]:
        """Return the image's summary vector, and its patch tokens at each of `depths`."""


def compute_embedding(encoder: Encoder, packed_input: bytes, params: NeuralParams) -> bytes:
    """Return the stored form of the descriptor: `params.length` float16 values."""
    model_input = ModelInput.unpack(packed_input)
    if params.input_kind == "surface":
        return _embed_surface(encoder, model_input).astype("<f2").tobytes()
    vector = embed_drawing(encoder, model_input, params)
    if params.is_siglip2_base:
        halves = np.split(correct_sketch_style(vector), 2)
        vector = np.concatenate([_normalize(half) for half in halves])
    return vector.astype("<f2").tobytes()


def embed_drawing(encoder: Encoder, model_input: ModelInput, params: NeuralParams) -> Array:
    """Return the summary and the mean patch token, each of unit length."""
    patch_indices = _select_patches(model_input.coverage) if params.is_siglip2_base else None
    summary, [tokens] = encoder.encode(
        model_input.image, model_input.coverage.shape, patch_indices, [_DRAWING_DEPTH]
    )
    return np.concatenate([_normalize(summary), _normalize(tokens.mean(axis=0))])


def _embed_surface(encoder: Encoder, model_input: ModelInput) -> Array:
    """Return the unit mean of the patch tokens on the defect."""
    _, [tokens] = encoder.encode(model_input.image, model_input.coverage.shape)
    # The square root keeps the patches that a thin defect only crosses.
    weights = np.sqrt(model_input.coverage.ravel(), dtype=np.float32) + 1e-5
    return _normalize(weights @ tokens)


def _select_patches(coverage: Array) -> Array:
    """Return the indices of the patches with ink, the registers, and a sample of the others."""
    is_selected = coverage > 0
    is_selected[::2, ::2] = True
    return np.union1d(np.flatnonzero(is_selected), _REGISTER_INDICES)


def _normalize(vector: Array) -> Array:
    unit: Array = vector / max(np.linalg.norm(vector), 1e-12)
    return unit
