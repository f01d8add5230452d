"""A service whose encoder gives each patch's gray level quantiles, which is fast and exact."""

import numpy as np
import pytest

from shapeseek.inference.encoders import PatchEncoder
from shapeseek.learning.anomaly import DEPTHS
from tests.inspection.frames import add_good_frames, train
from tests.models import save_tiny_model


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("inspection-model"))


@pytest.fixture
def encoded_grids(monkeypatch):
    """Replace the patch encoder. The list gets one entry for each call."""
    grids = []

    def encode_patches(_encoder, image, grid_shape):
        grids.append(grid_shape)
        patches = image.reshape(grid_shape[0], 14, grid_shape[1], 14).swapaxes(1, 2)
        quantiles = np.sort(patches.reshape(-1, 196))[:, 8::16].astype(np.float32)
        return [np.pad(quantiles - 115, ((0, 0), (0, 1)), constant_values=200)] * len(DEPTHS)

    monkeypatch.setattr(PatchEncoder, "encode_patches", encode_patches)
    return grids


@pytest.fixture
def start_inspector(start, tiny_model, model_cache, encoded_grids):
    """A function that returns a client whose collection is trained on six good frames."""

    def start_trained(**settings):
        api = start(background=False, neural_model=tiny_model, **settings)
        api.create_collection("defects", neural=True)
        add_good_frames(api, range(6))
        train(api)
        return api

    return start_trained


@pytest.fixture
def inspector(start_inspector):
    return start_inspector()
