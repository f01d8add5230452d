"""Defect detection on synthetic surfaces."""

import cv2
import numpy as np
import pytest

from shapeseek.imaging.box import Box
from shapeseek.imaging.defect_detection import detect_defects
from shapeseek.imaging.run_length import rasterize_runs


def add_sensor_noise(intensity):
    noise = np.random.default_rng(0).normal(0, 3, intensity.shape)
    return (intensity + noise).clip(0, 255).astype(np.uint8)


def test_detect_defects_dense_spots_are_detected():
    blots = cv2.GaussianBlur(np.random.default_rng(1).normal(size=(160, 160)), (0, 0), 2) > 0.02
    blots[:, :32] = False
    [runs] = detect_defects(add_sensor_noise(np.where(blots, 90, 130)))
    detected = rasterize_runs(runs, Box(0, 0, 160, 160))
    assert detected[blots].mean() > 0.5
    assert not detected[:, :24].any()


@pytest.mark.parametrize("brightest", [140, 290])
def test_detect_defects_vignetting_or_glare_detects_nothing(brightest):
    intensity = np.tile(brightest * (1 - 0.75 * np.linspace(-1, 1, 2048) ** 2), (128, 1))
    assert detect_defects(add_sensor_noise(intensity)) == []


@pytest.mark.parametrize(("blur", "count"), [(1, 1), (14, 0)])
def test_detect_defects_dark_area_is_detected_only_with_sharp_edge(blur, count):
    y, x = np.mgrid[:160, :160]
    waves = np.sign(np.sin(x / 16) * np.sin(y / 16) - 0.3).clip(0)
    assert (
        len(detect_defects(add_sensor_noise(140 - 45 * cv2.GaussianBlur(waves, (0, 0), blur))))
        == count
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (3, 2), (40, 40)])
@pytest.mark.parametrize("gray_level", [0, 128, 255])
def test_detect_defects_uniform_image_detects_nothing(shape, gray_level):
    assert detect_defects(np.full(shape, gray_level, np.uint8)) == []
