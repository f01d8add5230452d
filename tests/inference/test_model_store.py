"""Installing a model, and what happens when that is impossible."""

import json
import shutil
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest

from shapeseek.core.errors import ModelUnavailableError
from shapeseek.inference import conversion, model_source
from shapeseek.inference.model_store import PretrainedModel
from tests.models import WIDTH, save_tiny_model


def test_model_directory_installs_once_and_survives_a_move(tmp_path, model_cache):
    model = PretrainedModel(save_tiny_model(tmp_path / "a", seed=11), 1)
    assert model.find_directory() is None
    features = model.get_image_encoder().encode(np.zeros((32, 32), np.uint8), (2, 2))
    assert features.summary.shape == (WIDTH,)
    assert model.get_text_encoder() is None
    moved = PretrainedModel(str(shutil.move(tmp_path / "a", tmp_path / "b")), 1)
    assert moved.find_directory() == model.find_directory()


def test_identity_differs_for_other_weights(tmp_path):
    first = PretrainedModel(save_tiny_model(tmp_path / "a", seed=0), 1)
    second = PretrainedModel(save_tiny_model(tmp_path / "b", seed=1), 1)
    assert first.find_identity() != second.find_identity()


def test_unsupported_model_type_is_named_in_error(tmp_path, model_cache):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "resnet"}))
    with pytest.raises(ModelUnavailableError, match="model_type is 'resnet'"):
        PretrainedModel(str(tmp_path), 1).install()


def test_pinned_model_with_other_files_is_rejected(tmp_path, monkeypatch, model_cache):
    save_tiny_model(tmp_path)
    monkeypatch.setattr(model_source, "find_local_files", lambda _: None)
    monkeypatch.setattr(model_source, "download_files", lambda _: tmp_path)
    with pytest.raises(ValueError, match="digest"):
        conversion.install_model(model_source.DINOV2_SMALL)


def test_runtime_disables_telemetry_before_loading():
    code = """
import os, sys
def report_variable(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"])
os.environ["ORT_DISABLE_TELEMETRY"] = "yes"
sys.addaudithook(report_variable)
from shapeseek.inference.runtime import list_providers
list_providers()
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.split() == ["1"]


def test_download_files_huge_timeout_is_limited_to_what_poll_accepts(monkeypatch):
    def download_snapshot(model_name, allow_patterns):
        assert 0 < 1000 * huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT < 2**31
        return model_name

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr("huggingface_hub.snapshot_download", download_snapshot)
    assert model_source.download_files("owner/model").name == "model"
