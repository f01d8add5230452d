"""Snapshots: mapped at start, renewed beside searches and writes, and never trusted blindly."""

import errno
import threading
from unittest.mock import Mock

import numpy as np
import pytest

from shapeseek.cache import collection_index
from shapeseek.imaging.synthetic import generate_drawing
from shapeseek.index import flat, snapshot_format
from shapeseek.index.local_features import LocalFeatureIndex
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.ranking.factory import create_default_ranker
from shapeseek.services.indexing import snapshot_builder, snapshot_policy
from shapeseek.services.indexing.snapshot_policy import schedule_snapshot_if_due
from shapeseek.services.training.trainer import retrain_model
from shapeseek.storage import tables
from shapeseek.storage.repositories import change_log
from shapeseek.storage.repositories.vectors import get_vectors
from tests.clients import assert_status, wait_until
from tests.images import draw_block

COLLECTION_URL = "/v1/collections/c"


def draw_shape(index):
    return draw_block(9 + index % 7 * 3, 10 + 2 * index)


def start_populated_client(start, count=6, profile="shapes", **settings):
    """Return a client without background work, so that only the test builds snapshots."""
    api = start(background=False, snapshot_regions=4, **settings)
    api.create_collection(profile)
    for index in range(count):
        api.add(draw_shape(index), id=index, label=f"secret-{index}", metadata={"n": index})
    return api


def get_collection(api):
    return api.service.get_collection("c")


def train_and_build_snapshot(api):
    retrain_model(api.service, get_collection(api).key)
    snapshot_builder.build_snapshot(api.service, get_collection(api))


def list_snapshot_files(api):
    return list(api.service.settings.data.glob("files/*/snapshots/*"))


def wait_for_snapshot_switch(api):
    def is_mapped():
        with api.service.index_cache.acquire_for_read(get_collection(api)) as cached_index:
            return cached_index.snapshot_name == get_collection(api).snapshot_name

    wait_until(is_mapped)


def search_ranking(api, **fields):
    hits = api.search_hits(image=draw_shape(3), k=50, **fields)
    return [(hit["id"], hit["label"], pytest.approx(hit["score"], abs=1e-4)) for hit in hits]


@pytest.fixture
def read_region_keys(monkeypatch):
    """The keys of the regions whose vectors are read from SQL."""
    keys = []
    read = get_vectors

    def record_reads(connection, region_keys, signatures):
        keys.extend(region_keys)
        return read(connection, region_keys, signatures)

    monkeypatch.setattr(collection_index, "get_vectors", record_reads)
    return keys


def test_start_with_snapshot_reads_only_later_changes(start, database_url, read_region_keys):
    first_client = start_populated_client(start, database_url=database_url)
    retrain_model(first_client.service, get_collection(first_client).key)
    before = search_ranking(first_client)
    train_and_build_snapshot(first_client)
    read_region_keys.clear()
    assert search_ranking(start(background=False, database_url=database_url)) == before
    assert not read_region_keys

    first_client.add(draw_shape(9), id="new")
    assert_status(first_client.delete(f"{COLLECTION_URL}/images/2"), 204)
    assert_status(first_client.patch(f"{COLLECTION_URL}/images/4", json={"label": "other"}))
    expected = search_ranking(first_client)
    read_region_keys.clear()
    second_client = start(background=False, database_url=database_url)
    assert search_ranking(second_client) == expected
    assert len(set(read_region_keys)) == 2
    assert second_client.search_ids(image=draw_shape(0), filter={"label": "other"}) == ["4"]
    assert sorted(second_client.search_ids(image=draw_shape(0), filter={"n": {"lt": 4}})) == [
        "0",
        "1",
        "3",
    ]
    assert (
        snapshot_builder.check_snapshot(second_client.service, get_collection(second_client)) == []
    )


def test_search_before_and_after_snapshot_verifies_copies(start):
    first_client = start(background=False, snapshot_regions=2)
    first_client.create_collection("drawings")
    sheets = [generate_drawing("truss", seed, 400, 2) for seed in range(4)]
    for number in range(3):
        first_client.add(sheets[number], id=number)
    train_and_build_snapshot(first_client)
    second_client = start(background=False)
    second_client.add(sheets[3], id=3)
    for number in (1, 3):
        first = second_client.search_hits(image=sheets[number][::-1].copy())[0]
        assert first["id"] == str(number)
        assert first["confirmed"]


def test_search_before_new_snapshot_uses_previous_model(start, read_region_keys):
    api = start_populated_client(start, 14)
    train_and_build_snapshot(api)
    wait_for_snapshot_switch(api)
    old_ranker = create_default_ranker(
        api.service.model_cache.get_model(get_collection(api)), get_collection(api)
    )
    api.search_hits(image=draw_shape(1))
    for index in (20, 21):
        api.add(draw_shape(index), id=index)
        retrain_model(api.service, get_collection(api).key)
    response = assert_status(api.send_form(f"{COLLECTION_URL}/search", image=draw_shape(21)))
    assert response["model"] == 1
    assert response["hits"][0]["id"] == "21"
    assert assert_status(api.get(COLLECTION_URL))["pending"]
    assert (
        assert_status(
            start(background=False).send_form(f"{COLLECTION_URL}/search", image=draw_shape(21))
        )["model"]
        == 1
    )

    train_and_build_snapshot(api)
    read_region_keys.clear()
    wait_for_snapshot_switch(api)
    assert (
        assert_status(api.send_form(f"{COLLECTION_URL}/search", image=draw_shape(21)))["model"] == 3
    )
    assert not assert_status(api.get(COLLECTION_URL))["pending"]
    with api.service.index_cache.acquire_for_read(
        get_collection(api), old_ranker.index_specs
    ):  # a search under way
        assert not read_region_keys


def test_build_snapshot_with_concurrent_writes_loses_none(start, monkeypatch):
    monkeypatch.setattr(collection_index, "_BATCH_SIZE", 2)
    api = start_populated_client(start)

    def write_concurrently(done, _total):
        if done == 2:
            for id in (0, 5):  # one that has been read, and one that has not
                assert_status(api.delete(f"{COLLECTION_URL}/images/{id}"), 204)
            assert_status(api.patch(f"{COLLECTION_URL}/images/1", json={"label": "late"}))
            api.add(draw_shape(8), id="new")

    snapshot_builder.build_snapshot(api.service, get_collection(api), progress=write_concurrently)
    labels = {id: label for id, label, _ in search_ranking(start(background=False))}
    assert sorted(labels) == ["1", "2", "3", "4", "new"]
    assert labels["1"] == "late"


def test_open_index_in_progress_blocks_no_search_or_write(start, monkeypatch):
    monkeypatch.setattr(collection_index, "_BATCH_SIZE", 2)
    api = start_populated_client(start)
    started = threading.Event()
    released = threading.Event()
    api.search_hits(image=draw_shape(1))
    add = flat.FlatIndex.add

    def add_blocking(index, vectors):
        if index.length == 35 and not started.is_set():
            started.set()
            assert released.wait(60)
        add(index, vectors)

    monkeypatch.setattr(flat.FlatIndex, "add", add_blocking)
    hit_ids = []
    search_thread = threading.Thread(
        target=lambda: hit_ids.extend(api.search_ids(like="1", descriptor="rbs"))
    )
    search_thread.start()
    assert started.wait(60)
    api.add(draw_shape(9), id="new")
    assert_status(api.delete(f"{COLLECTION_URL}/images/4"), 204)
    assert api.search_ids(image=draw_shape(9))[0] == "new"
    released.set()
    search_thread.join()
    assert sorted(hit_ids) == ["0", "2", "3", "5", "new"]


@pytest.mark.parametrize("damage", ["flip", "truncate", "empty", "remove"])
def test_check_snapshot_with_damaged_file_repairs_it(start, damage):
    api = start_populated_client(start)
    train_and_build_snapshot(api)
    expected = search_ranking(start(background=False))
    [file] = list_snapshot_files(api)
    data = bytearray(file.read_bytes())
    file.unlink()
    data[len(data) // 2] ^= 1
    if damage != "remove":
        file.write_bytes({"flip": data, "truncate": data[:-100], "empty": b""}[damage])
    restarted_client = start(background=False)
    assert search_ranking(restarted_client) == expected
    assert assert_status(restarted_client.get(COLLECTION_URL))["pending"]
    assert "damaged" in snapshot_builder.check_snapshot(api.service, get_collection(api))[0]
    assert snapshot_builder.check_snapshot(api.service, get_collection(api)) == []


@pytest.mark.parametrize("is_truncated", [False, True])
def test_snapshot_damaged_during_search_leaves_mapped_rows_readable(start, is_truncated):
    api = start_populated_client(start)
    train_and_build_snapshot(api)
    wait_for_snapshot_switch(api)
    expected = search_ranking(api)
    [file] = list_snapshot_files(api)
    with api.service.index_cache.acquire_for_read(get_collection(api)) as cached_index:
        region_keys = cached_index.region_table.region_keys.values.tolist()
        file.write_bytes(b"" if is_truncated else bytes(file.stat().st_size))
        assert cached_index.region_table.region_keys.values.tolist() == region_keys
    assert search_ranking(api) == expected


def test_snapshot_without_disk_space_for_copy_is_read_from_sql(start, monkeypatch):
    api = start_populated_client(start)
    train_and_build_snapshot(api)
    expected = search_ranking(api)
    disk_full = OSError(errno.ENOSPC, "No space left on device")
    monkeypatch.setattr("shutil.copyfileobj", Mock(side_effect=disk_full))
    assert search_ranking(start(background=False)) == expected


def test_build_snapshot_of_deleted_collection_leaves_no_file(start, monkeypatch):
    api = start_populated_client(start)
    write = snapshot_format.write_snapshot
    monkeypatch.setattr(
        snapshot_format,
        "write_snapshot",
        lambda *arguments: (api.delete(COLLECTION_URL), write(*arguments)),
    )
    train_and_build_snapshot(api)
    assert list_snapshot_files(api) == []


@pytest.mark.parametrize("change", ["label", "vector", "deletion"])
def test_check_snapshot_with_unlogged_change_reports_it(start, change):
    api = start_populated_client(start)
    train_and_build_snapshot(api)
    with api.service.database.begin_write() as connection:
        signature = get_descriptor_config(get_collection(api)).current["rbs"].signature
        vector = tables.vectors.update().filter_by(region_key=2, signature=signature)
        statements = {
            "label": tables.images.update().filter_by(id="1").values(label="changed"),
            "vector": vector.values(data=bytes(4 * 35)),
            "deletion": tables.images.delete().filter_by(id="1"),
        }
        connection.execute(statements[change])
    [problem] = snapshot_builder.check_snapshot(api.service, get_collection(api))
    assert problem.endswith(": 1.")
    assert snapshot_builder.check_snapshot(api.service, get_collection(api)) == []


def test_scheduler_after_deletion_erases_rows_from_snapshot(start, monkeypatch):
    api = start(snapshot_regions=4)
    api.create_collection("shapes", descriptors=["cch"])
    for index in range(4):
        api.add(draw_shape(index), id=index, label=f"secret-{index}")
    api.wait_until_idle()
    assert [b"secret-2" in file.read_bytes() for file in list_snapshot_files(api)] == [True]
    assert_status(api.delete(f"{COLLECTION_URL}/images/2"), 204)
    assert "2" not in api.search_ids(image=draw_shape(2))
    for name in ("_MAX_DELETED_RETENTION_SECONDS", "_GRACE_SECONDS", "_COOLDOWN_FACTOR"):
        monkeypatch.setattr(snapshot_policy, name, 0)
    old = list_snapshot_files(api)[0]
    wait_until(lambda: not old.exists())
    assert [b"secret-2" in file.read_bytes() for file in list_snapshot_files(api)] == [False]
    api.wait_until_idle()
    assert len(api.service.index_cache.get_cached(get_collection(api)).region_table) == 3


def test_build_snapshot_after_descriptor_search_includes_its_index(start, read_region_keys):
    api = start_populated_client(start)
    train_and_build_snapshot(api)
    wait_for_snapshot_switch(api)
    expected = search_ranking(api, descriptor="rbs")
    assert assert_status(api.get(COLLECTION_URL))["pending"]
    names = api.service.index_cache.get_cached(get_collection(api)).index_names
    snapshot_builder.build_snapshot(api.service, get_collection(api), names)
    read_region_keys.clear()
    assert search_ranking(start(background=False), descriptor="rbs") == expected
    assert not read_region_keys


def test_build_snapshot_of_shrunk_collection_removes_snapshot(start):
    api = start_populated_client(start, 4)
    train_and_build_snapshot(api)
    wait_for_snapshot_switch(api)
    for index in range(3):
        assert_status(api.delete(f"{COLLECTION_URL}/images/{index}"), 204)
    train_and_build_snapshot(api)
    wait_for_snapshot_switch(api)
    assert list_snapshot_files(api) == []
    assert api.search_ids(image=draw_shape(0)) == ["3"]


@pytest.mark.parametrize("snapshot", [False, True])
def test_change_log_pruned_past_lagging_process_loses_nothing(
    start, database_url, monkeypatch, snapshot
):
    monkeypatch.setattr(change_log, "_RETAINED_REVISION_COUNT", 3)
    api = start_populated_client(start, database_url=database_url)
    api.service.settings.snapshot_regions = 4 if snapshot else 100
    lagging_client = start(background=False, database_url=database_url)
    assert len(search_ranking(lagging_client)) == 6
    assert_status(api.delete(f"{COLLECTION_URL}/images/0"), 204)
    if snapshot:
        train_and_build_snapshot(api)
    for index in range(10, 15):
        api.add(draw_shape(index), id=index)
    wait_for_snapshot_switch(api)
    for _ in range(4):
        schedule_snapshot_if_due(api.service, get_collection(api))
    with api.service.database.begin_read_committed() as connection:
        log_entries = connection.execute(tables.changes.select()).all()
    assert len(log_entries) == (5 if snapshot else 3)
    collection = get_collection(api)
    assert lagging_client.service.index_cache.get_status(collection).get_lag(collection) == 6
    assert {id for id, *_ in search_ranking(lagging_client)} == {
        *map(str, [*range(1, 6), *range(10, 15)])
    }


def test_search_with_exact_bypasses_ivf_index(start, monkeypatch):
    monkeypatch.setattr(flat, "MIN_IVF_ROW_COUNT", 1)
    api = start_populated_client(start, 40)
    calls = []
    original_search = flat.IvfIndex.search
    monkeypatch.setattr(
        flat.IvfIndex,
        "search",
        lambda *arguments: calls.append(1) or original_search(*arguments),
    )
    train_and_build_snapshot(api)
    wait_for_snapshot_switch(api)
    calls.clear()
    exact = search_ranking(api, exact=True)
    assert not calls
    assert search_ranking(api) == exact
    assert calls


@pytest.mark.parametrize("profile", ["shapes", "drawings"])
def test_snapshot_built_with_qdrant_is_rebuilt(start, monkeypatch, profile):
    api = start_populated_client(start, profile=profile)
    with monkeypatch.context() as patch:
        for index_class in (flat.FlatIndex, LocalFeatureIndex):
            patch.setattr(index_class, "state_dict", lambda _: {"rows_in_qdrant": np.array([6])})
        train_and_build_snapshot(api)
    expected = search_ranking(api)
    qdrant_snapshot = get_collection(api).snapshot_name
    upgraded = start(snapshot_regions=4)
    wait_until(lambda: get_collection(upgraded).snapshot_name != qdrant_snapshot)
    assert search_ranking(upgraded) == expected
    assert snapshot_builder.check_snapshot(upgraded.service, get_collection(upgraded)) == []


def test_schedule_snapshot_after_failed_job_enqueues_no_other(start):
    api = start_populated_client(start)
    search_ranking(api)
    schedule_snapshot_if_due(api.service, get_collection(api))
    with api.service.database.begin_write() as connection:
        connection.execute(tables.jobs.update().values(state="failed"))
    schedule_snapshot_if_due(api.service, get_collection(api))
    with api.service.database.begin_read_committed() as connection:
        jobs = connection.execute(tables.jobs.select().filter_by(kind="snapshot")).all()
    assert [job.state for job in jobs] == ["failed"]
