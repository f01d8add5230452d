"""Fit the projection of 128-dimensional keypoint descriptors to 64-bit codes.

The training data is seeded synthetic line art, so the projection depends on no data set. Refitting
changes every stored code: increment the versions of `sketch` and `motifs` with it.
"""

import cv2
import numpy as np

from shapeseek.features.line_art.global_features import MOTIF_AXES
from shapeseek.features.local.scale_space import PROJECTION_PATH
from shapeseek.features.region_context import RegionContext
from shapeseek.imaging.run_length import find_runs
from shapeseek.imaging.synthetic import DRAWING_GENERATORS, generate_drawing

PAGE_SIDE = 2000
# The permutation of a descriptor's values when its patch is reflected in its x axis.
REFLECTED_INDEXES = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()
AXIS_COUNT = 44  # principal axes in use
STABLE_AXIS_COUNT = 20  # leading axes that each give one bit


def generate_line_art(seed):
    """Return the mask of a synthetic drawing among boxes, ellipses, hatching, lines and text."""
    rng = np.random.default_rng(seed)
    line_width = int(rng.integers(2, 7))
    page = np.full((PAGE_SIDE, PAGE_SIDE), 255, np.uint8)
    side = int(rng.integers(500, 1500))
    page[:side, :side] = generate_drawing(
        list(DRAWING_GENERATORS)[seed % len(DRAWING_GENERATORS)], seed, side, line_width
    )
    for _ in range(rng.integers(10, 70)):
        center = rng.uniform(100, PAGE_SIDE - 100, 2)
        size = np.exp(rng.uniform(3, 6.7, 2))
        angle = rng.choice([0, 0, 30, rng.uniform(0, 180)])
        kind = rng.integers(6)
        for inset in range(rng.choice([1, 1, 2, 3])):
            frame = tuple(center), tuple(size + inset * rng.uniform(15, 60)), angle
            corners = np.int32(cv2.boxPoints(frame))
            if kind == 0:
                cv2.ellipse(page, frame, 0, line_width)
            elif kind in (1, 2):
                cv2.polylines(page, [corners[: 2 * kind]], kind == 2, 0, line_width)
        if kind == 3:
            for fraction in np.arange(0, 1, rng.uniform(14, 40) / size[0]):
                ends = corners[:2] + fraction * (corners[3] - corners[0])
                cv2.polylines(page, [np.int32(ends)], False, 0, max(line_width // 2, 1))
        elif kind > 3:
            letters = "0123456789" if kind == 4 else "ABCDEFGHILMNOPRSTU  aeinorst"
            for line in range(1 if kind == 4 else rng.integers(1, 4)):
                text = "".join(rng.choice(list(letters), 3 if kind == 4 else 14))
                cv2.putText(
                    page, text, (int(center[0]), int(center[1]) + 55 * line), 0, 1.5, 0, line_width
                )
    return page < 128


def main():
    vectors = np.concatenate(
        [
            RegionContext(find_runs(generate_line_art(seed))).scale_space.keypoints[1]
            for seed in range(200)
        ]
    )
    vectors = np.concatenate([vectors, vectors[:, REFLECTED_INDEXES]]).astype(float)
    variances, principal = (part[..., ::-1] for part in np.linalg.eigh(np.cov(vectors.T)))
    odd = (principal * principal[REFLECTED_INDEXES]).sum(axis=0) < 0
    softened = principal / variances**0.3
    motifs = np.hstack([softened[:, odd == is_odd][:, :MOTIF_AXES] for is_odd in (False, True)])
    principal = principal[:, :AXIS_COUNT]
    odd = odd[:AXIS_COUNT]
    # The first bits address the index. The others mix axes of one parity, which averages noise.
    rng = np.random.default_rng(0)
    axes = [principal[:, :STABLE_AXIS_COUNT]]
    parity = [odd[:STABLE_AXIS_COUNT]]
    for is_odd in (False, True):
        parity_axes = principal[:, odd == is_odd]
        count = (64 - STABLE_AXIS_COUNT) // 2
        deviations = (vectors @ parity_axes).std(axis=0)
        mixing = np.linalg.qr(rng.normal(size=(max(count, parity_axes.shape[1]),) * 2))[0]
        axes.append(parity_axes / np.sqrt(deviations) @ mixing[: parity_axes.shape[1], :count])
        parity.append(np.full(count, is_odd))
    axes = np.hstack(axes)
    odd = np.concatenate(parity)
    thresholds = np.where(odd, 0, np.median(vectors @ axes, axis=0))
    arrays = {
        "axes": axes,
        "thresholds": thresholds,
        "mean": vectors.mean(axis=0),
        "motifs": motifs,
    }
    np.savez(
        PROJECTION_PATH, odd=odd, **{name: np.float32(array) for name, array in arrays.items()}
    )


if __name__ == "__main__":
    main()
