"""Rotating a defect to a canonical orientation, for collections that ignore direction."""

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.imaging.box import Box
from shapeseek.imaging.run_length import Runs

_MARGIN = 64  # pixels: the part of the image that `DefectNeighborhood` reads


def rotate_to_principal_axis(
    runs: Runs, mask: Array, image: Array, box: Box
) -> tuple[Array, Array]:
    """Return a mask and an image of equal size, with the defect's principal axis vertical.

    `runs` and `mask` are relative to `box`, the defect's bounding box in `image`. The third
    moment along the axis resolves the 180 degree ambiguity: the heavier end points down.
    """
    moments = cv2.moments(mask.view(np.uint8), True)
    centroid = complex(moments["m10"], moments["m01"]) / moments["m00"]
    axis = np.exp(0.5j * np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]))
    x, y = axis.real, axis.imag
    third_moments = [moments[name] for name in ("mu30", "mu21", "mu12", "mu03")]
    skewness = np.dot(third_moments, [x**3, 3 * x * x * y, 3 * x * y * y, y**3])
    rotation = 1j / axis * (-1 if skewness > 0 else 1)
    run_ends = (runs[:, 1:] - [0, 1] + 1j * runs[:, :1] - centroid) * rotation
    top_left = complex(run_ends.real.min(), run_ends.imag.min()) - _MARGIN * (1 + 1j)
    width = int(np.ptp(run_ends.real)) + 2 * _MARGIN + 1
    height = int(np.ptp(run_ends.imag)) + 2 * _MARGIN + 1

    def warp_image(pixels: Array, origin: complex, border_mode: int) -> Array:
        shift = -(centroid + origin) * rotation - top_left
        cosine, sine = rotation.real, rotation.imag
        matrix = np.array([[cosine, -sine, shift.real], [sine, cosine, shift.imag]])
        warped: Array = cv2.warpAffine(pixels, matrix, (width, height), borderMode=border_mode)
        return warped

    coverage = warp_image(mask.view(np.uint8) * np.uint8(255), 0, cv2.BORDER_CONSTANT)
    rotated_mask = coverage >= max(coverage.max() // 2, 1)
    return rotated_mask, warp_image(image, complex(box.x, box.y), cv2.BORDER_REFLECT)
