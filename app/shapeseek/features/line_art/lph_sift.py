"""LPH with SIFT visual words instead of arm codes (LPH paper, section II d)."""

from collections.abc import Sequence

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.line_art.lph import ClassifiedPrimitives
from shapeseek.features.line_art.primitives import Primitives

WORD_COUNT = 252
_MAX_PRIMITIVE_COUNT = 3000  # sampled evenly, so that a halftone's descriptor stays under 400 KB
_LINE_WIDTH = 2  # the mask is downscaled to this, so that words do not depend on line width
_MAX_SIDE = 2000
_KEYPOINT_SIZE = 3.0  # SIFT's 4 x 4 cells then span nine line widths
_TRAINING_VECTOR_COUNT = 25_000


def compute_sift_at_primitives(mask: Array, primitives: Primitives, classes: Array) -> bytes:
    """Return upright SIFT descriptors and their links, as `unpack_descriptors` reads them.

    Primitives with a negative value in `classes` are straight lines, and are omitted.
    """
    is_included = classes >= 0
    indexes = np.flatnonzero(is_included)
    sample = indexes[:: len(indexes) // _MAX_PRIMITIVE_COUNT + 1]
    is_included[np.setdiff1d(indexes, sample)] = False
    links = (np.cumsum(is_included) - 1)[primitives.find_links(is_included)]
    vectors = np.empty((0, 128))
    if is_included.any():
        scale = min(_LINE_WIDTH / primitives.skeleton.thickness, 1, _MAX_SIDE / max(mask.shape))
        size = [max(round(side * scale), 1) for side in mask.shape[::-1]]
        image = cv2.resize(mask.view(np.uint8) * np.uint8(255), size, interpolation=cv2.INTER_AREA)
        points = (primitives.points[is_included] + 0.5) * scale + 15.5
        keypoints = [cv2.KeyPoint(x, y, _KEYPOINT_SIZE, 0) for y, x in points.tolist()]
        vectors = cv2.SIFT_create().compute(np.pad(image, 16), keypoints)[1]
    parts = np.array([len(vectors)], "<u2"), vectors.astype("u1"), links.astype("<u2")
    return b"".join(part.tobytes() for part in parts)


def unpack_descriptors(stored: bytes) -> tuple[Array, Array]:
    """Return the (n, 128) SIFT descriptors and the (m, 2) links between them."""
    count = int.from_bytes(stored[:2], "little")
    vectors = np.frombuffer(stored, "u1", 128 * count, 2).reshape(-1, 128)
    return vectors, np.frombuffer(stored, "<u2", offset=2 + 128 * count).reshape(-1, 2)


def fit_vocabulary(sample: Sequence[bytes]) -> Array | None:
    """Return (WORD_COUNT, 128) k-means centers, or None if `sample` has too few primitives."""
    max_count = _TRAINING_VECTOR_COUNT // len(sample) + 1
    parts = []
    for stored in sample:
        vectors, _ = unpack_descriptors(stored)
        parts.append(vectors[:: len(vectors) // max_count + 1])
    training_vectors = np.concatenate(parts).astype(np.float32)
    if len(training_vectors) < 2 * WORD_COUNT:
        return None
    cv2.setRNGSeed(0)
    criteria = cv2.TERM_CRITERIA_MAX_ITER, 10, 0
    words: Array = cv2.kmeans(
        training_vectors, WORD_COUNT, None, criteria, 1, cv2.KMEANS_PP_CENTERS
    )[2]
    return words


def assign_visual_words(stored: bytes, words: Array) -> ClassifiedPrimitives:
    """Classify each primitive by the nearest of `words`."""
    vectors, links = unpack_descriptors(stored)
    similarities = 2 * vectors.astype(np.float32) @ words.T - (words * words).sum(axis=1)
    return ClassifiedPrimitives(similarities.argmax(axis=1), links, WORD_COUNT)
