"""Linear normalizations that a descriptor fits on a collection's (n, d) vectors."""

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import FittedState


def fit_standardization(vectors: Array) -> FittedState:
    """Fit a map that gives each component zero mean and unit variance."""
    deviation = vectors.std(axis=0, dtype=np.float64)
    scale = np.where(deviation > 1e-7, 1 / np.maximum(deviation, 1e-7), 0)
    return {"mean": vectors.mean(axis=0, dtype=np.float64), "matrix": np.diag(scale)}


def fit_whitening(vectors: Array) -> FittedState:
    """Fit PCA whitening: uncorrelated components of zero mean and unit variance.

    Directions without variance are zeroed, since scaling them would amplify noise.
    """
    state = fit_standardization(vectors)
    standardized = (vectors - state["mean"]) @ state["matrix"]
    variances, axes = np.linalg.eigh(standardized.T @ standardized / len(vectors))
    scale = np.where(variances > 1e-6, np.maximum(variances, 1e-6) ** -0.5, 0)
    # The sign of an eigenvector is arbitrary, so fix it for reproducible vectors.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])
    return {"mean": state["mean"], "matrix": state["matrix"] @ (axes * scale)[:, ::-1]}


def apply_normalization(vectors: Array, state: FittedState | None) -> Array:
    if state is None:
        return vectors
    result: Array = ((vectors - state["mean"]) @ state["matrix"]).astype(np.float32)
    return result
