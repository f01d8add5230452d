"""Neural collections in format 0002 get new embeddings, and are searchable meanwhile."""

import io
import json
import sqlite3
import tarfile
from contextlib import closing

import numpy as np
import pytest

from shapeseek.background.pending_work import run_pending_work
from shapeseek.imaging.synthetic import DEFECT_CLASSES
from shapeseek.inference.model_store import PretrainedModel
from shapeseek.services.admin.integrity_check import check_integrity
from shapeseek.services.jobs.runner import JobProgress
from tests.clients import assert_status
from tests.models import WIDTH, save_tiny_model
from tests.storage.test_formats import ARCHIVE_DIRECTORY

OLD_DESCRIPTOR = {
    "name": "neural",
    "params": {"model": "0123456789abcdef", "length": 1920, "reads_drawings": False},
    "signature": "neural/1/01234567",
}
OLD_RANKING_PART = "ranking-with-old-neural"
FROZEN_URL = "/v1/collections/defects"


def add_old_neural_descriptor(database, key):
    """Change collection `key` as `"neural": true` did: one more vector, and another ranking."""
    query = "SELECT settings, model FROM collections WHERE key = ?"
    settings, model = map(json.loads, database.execute(query, [key]).fetchone())
    settings["descriptors"].append(OLD_DESCRIPTOR)
    classical_part = model["learners"].pop()
    model["learners"].append(OLD_RANKING_PART)
    database.execute(
        "UPDATE collections SET settings = ?, model = ? WHERE key = ?",
        [json.dumps(settings), json.dumps(model), key],
    )
    database.execute(
        "INSERT INTO vectors SELECT regions.key, ?, ? FROM regions "
        "JOIN images ON images.key = image_key WHERE collection_key = ?",
        [OLD_DESCRIPTOR["signature"], np.ones(1920, "<f2").tobytes(), key],
    )
    query = "SELECT rowid, data FROM models WHERE collection_key = ?"
    for row_id, data in database.execute(query, [key]).fetchall():
        arrays = np.load(io.BytesIO(data)).items()
        renamed = {name.replace(classical_part, OLD_RANKING_PART): array for name, array in arrays}
        np.savez(stream := io.BytesIO(), **renamed)
        database.execute("UPDATE models SET data = ? WHERE rowid = ?", [stream.getvalue(), row_id])


@pytest.fixture
def api(start, tmp_path, model_cache):
    """The migrated installation, whose model is still missing."""
    with tarfile.open(ARCHIVE_DIRECTORY / "0002.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with closing(sqlite3.connect(tmp_path / "data/shapeseek.db")) as database, database:
        for [key] in database.execute("SELECT key FROM collections").fetchall():
            add_old_neural_descriptor(database, key)
    client = start(background=False, neural_model=str(tmp_path / "model"))
    key, _ = json.loads((tmp_path / "expected.json").read_text())
    client.headers["Authorization"] = f"Bearer {key}"
    return client


def read_example(api, name):
    example = {"image": api.get(f"/v1/collections/{name}/originals/ü/1").content}
    if name == "defects":
        example["mask"] = api.get(f"/v1/collections/{name}/masks/ü/1").content
    return example


def classify_example(api):
    response = api.send_form(f"{FROZEN_URL}/classify", **read_example(api, "defects"))
    return assert_status(response)["regions"][0]["label"]


def list_neural_vector_sizes(api):
    with api.service.database.begin_read_committed() as connection:
        query = "SELECT DISTINCT length(data) FROM vectors WHERE signature LIKE 'neural/%'"
        return sorted(connection.exec_driver_sql(query).scalars())


def test_migrated_collections_are_searchable_and_get_new_embeddings(api, tmp_path):
    names = "drawings", "defects", "shapes"
    for name in names:
        assert api.search_ids(name, **read_example(api, name))[0] == "ü/1"
    save_tiny_model(tmp_path / "model")
    for name in names:
        assert run_pending_work(api.service, name, JobProgress()) == []
        hits = api.search_hits(name, descriptor="neural", **read_example(api, name))
        assert hits[0]["id"] == "ü/1"
    assert list_neural_vector_sizes(api) == [2 * WIDTH, 4 * WIDTH]
    assert list(check_integrity(api.service, lambda *_: None)) == []


def test_migrated_frozen_collection_is_retrained_on_its_frozen_labels(api, tmp_path):
    released_version = assert_status(api.get(FROZEN_URL))["model"]
    ids = [region["id"] for region in assert_status(api.get(f"{FROZEN_URL}/regions"))["regions"]]
    assert_status(api.patch(f"{FROZEN_URL}/regions", json={"ids": ids, "label": "changed"}))

    [warning] = run_pending_work(api.service, "defects", JobProgress())
    classical = assert_status(api.get(FROZEN_URL))
    assert warning["code"] == "model-unavailable"
    assert classical["model"] > released_version
    assert classify_example(api) == DEFECT_CLASSES[1]

    PretrainedModel(save_tiny_model(tmp_path / "model"), 1).install()
    run_pending_work(api.service, "defects", JobProgress())
    neural = assert_status(api.get(FROZEN_URL))
    assert neural["model"] > classical["model"]
    assert neural["frozen"]
    assert neural["pending"] == 0
    assert classify_example(api) == DEFECT_CLASSES[1]
