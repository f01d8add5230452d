"""The size, shape and location of a defect, from its mask."""

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.contour.chain_code import Chains
from shapeseek.features.defects.neighborhood import DefectNeighborhood
from shapeseek.imaging.box import Box

GEOMETRY_LENGTH = 14
LOCATION_LENGTH = 5
_BORDER_DECAY_PIXELS = 12


def compute_geometry(mask: Array, chains: Chains, neighborhood: DefectNeighborhood) -> Array:
    """Return the logarithms of five sizes and seven ratios, and the principal axis direction."""
    height, width = mask.shape
    moments = cv2.moments(mask.view(np.uint8), True)
    area = max(moments["m00"], 1)
    xx = moments["mu20"] / area + 1 / 12  # 1/12 is the variance of one pixel
    yy = moments["mu02"] / area + 1 / 12
    xy = moments["mu11"] / area
    anisotropy = np.hypot(xx - yy, 2 * xy)
    major = (xx + yy + anisotropy) / 2
    minor = max(xx + yy - anisotropy, 1e-3) / 2
    _, starts, points = chains
    perimeter = len(points) + 4
    hull_area = (cv2.contourArea(cv2.convexHull(points)) if len(points) else 0) + perimeter / 4
    downscale_factor = (area / np.count_nonzero(neighborhood.inside)) ** 0.5
    thickness = float(neighborhood.inside_distances.max()) * downscale_factor
    sizes = np.log([area**0.5, major**0.5, minor**0.5, thickness, perimeter]) / 2
    ratios = [
        (major / minor) ** 0.5,
        perimeter / area**0.5,
        hull_area / area,
        max(len(starts) - 1, 1),  # the number of connected components
        (width / height) ** 0.5,
        area**0.5 / thickness,
        area / width / height,
    ]
    direction = np.array([xx - yy, 2 * xy]) / (xx + yy) / 2
    return np.concatenate([sizes, np.log(ratios), direction])


def compute_location(mask: Array, box: Box, image: Array | None) -> Array:
    """Return the proximity of `box` to the borders of `image`, and its relative size."""
    if image is None:
        return np.array([0, 0, 0, *np.divide(mask.shape, sum(mask.shape))])
    corner = np.array(box[:2])
    size = box[2:]
    image_size = image.shape[1::-1]
    proximity = np.exp(-np.minimum(corner, image_size - corner - size) / _BORDER_DECAY_PIXELS)
    return np.concatenate([proximity, [proximity.max()], np.divide(size, image_size)])
