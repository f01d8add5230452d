"""Synthetic frames, and requests on the collection `c`."""

import cv2
import numpy as np

from shapeseek.background.pending_work import run_pending_work
from shapeseek.services.jobs.runner import JobProgress
from tests.clients import assert_status

URL = "/v1/collections/c"
SIDE = 266  # pixels: 19 patches, so that frames are not resized
SPOT_BOX = [140, 60, 30, 24]


def make_frame(seed, spot=None, box=SPOT_BOX):
    """A noise texture. `spot` is the gray level of a rectangle in `box`."""
    noise = np.random.default_rng(seed).normal(0, 60, (SIDE, SIDE))
    frame = np.clip(110 + cv2.GaussianBlur(noise, (0, 0), 1.2), 0, 255).astype(np.uint8)
    if spot is not None:
        x, y, width, height = box
        frame[y : y + height, x : x + width] = spot
    return frame


def add_good_frames(api, seeds):
    for seed in seeds:
        api.add(make_frame(seed), id=f"good-{seed}", label="good")


def add_examples(api):
    """One class is marked, and the other only has an image label."""
    api.add(make_frame(50, 10), id="dark", label="dark", box=SPOT_BOX)
    api.add(make_frame(51, 230), id="bright", label="bright")


def train(api):
    """Run the background work, and return the collection."""
    run_pending_work(api.service, "c", JobProgress())
    return assert_status(api.get(URL))


def change(api, **settings):
    return assert_status(api.patch(URL, json=settings))


def classify(api, image, **fields):
    return assert_status(api.send_form(f"{URL}/classify", image=image, **fields))


def list_versions(api):
    return [model["version"] for model in assert_status(api.get(f"{URL}/models"))["models"]]


def get_decision(verdict):
    """The fields that one model version must repeat. Hits come and go with stored images."""
    regions = [
        {name: value for name, value in region.items() if name != "neighbours"}
        for region in verdict["regions"]
    ]
    return verdict["model"], verdict["status"], verdict.get("anomaly_score"), regions
