"""The simple shape descriptors of Iivarinen and Visa, from one contour."""

import cv2
import numpy as np

from shapeseek.core.arrays import Array


def compute_simple_shape(contour: Array) -> Array:
    """Return convexity, axis ratio, compactness, circular and elliptic variance, and angle.

    A circle has 1, 1, 1, 0, 0. The angle is that of the principal axis, counterclockwise from east,
    divided by 180 degrees.
    """
    if len(contour) < 2:
        return np.zeros(6)
    # Without simplification, the pixel staircase would inflate the perimeter.
    polygon = cv2.approxPolyDP(contour, 0.75, True)
    perimeter = max(cv2.arcLength(polygon, True), 1)
    convexity = cv2.arcLength(cv2.convexHull(polygon), True) / perimeter
    compactness = 2 * (np.pi * cv2.contourArea(contour)) ** 0.5 / perimeter
    points = (contour - contour.mean(axis=0)) * [1, -1]
    covariance = points.T @ points / len(points) + np.eye(2) / 12  # one pixel's variance
    (minor, major), axes = np.linalg.eigh(covariance)
    radii = np.hypot(*points.T), np.hypot(*(points @ axes / np.sqrt([minor, major])).T)
    variances = (radius.var() / radius.mean() ** 2 for radius in radii)
    angle = np.arctan2(2 * covariance[0, 1], covariance[0, 0] - covariance[1, 1]) / (2 * np.pi)
    return np.array([convexity, minor / major, compactness, *variances, round(angle, 6) % 1])
