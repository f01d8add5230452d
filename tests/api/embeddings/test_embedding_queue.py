"""The queue of pending embeddings, on a tiny model with random weights."""

from contextlib import nullcontext

import pytest
import sqlalchemy as sa

from shapeseek.background.pending_work import run_pending_work
from shapeseek.background.scheduler import BackgroundScheduler
from shapeseek.core.settings import Settings
from shapeseek.imaging.synthetic import generate_defect, generate_drawing
from shapeseek.inference.model_store import PretrainedModel
from shapeseek.services.admin.backup import create_backup, restore_backup
from shapeseek.services.admin.integrity_check import check_integrity
from shapeseek.services.context import embeddings
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.services.indexing.snapshot_builder import build_snapshot
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.storage import tables
from tests.clients import assert_status, wait_until
from tests.images import draw_sheet
from tests.models import WIDTH, save_tiny_model

COLLECTION_URL = "/v1/collections/c"
VECTOR_SIZE = 2 * WIDTH  # bytes, of a defect


@pytest.fixture
def model(tmp_path, model_cache):
    return save_tiny_model(tmp_path / "model")


@pytest.fixture
def queued_client(start, model, database_url):
    """A service without background work, whose collection has three pending embeddings."""
    api = start(background=False, neural_model=model, database_url=database_url)
    api.create_collection("defects", neural=True, descriptors=["tint"])
    for seed in range(3):
        add_defect(api, seed)
    return api


def add_defect(api, seed):
    image, mask = generate_defect("pit", seed)
    return api.add(image, mask=mask, id=f"pit-{seed}", label="pit")


def get_collection(api):
    return assert_status(api.get(COLLECTION_URL))


def list_warning_codes(response):
    return [warning["code"] for warning in response["warnings"]]


def list_vectors(api):
    vectors = tables.vectors.c
    query = sa.select(vectors.data).where(vectors.signature.startswith("neural/"))
    with api.service.database.begin_read_committed() as connection:
        return connection.scalars(query.order_by(vectors.region_key)).all()


def list_vector_sizes(api):
    return [len(vector) for vector in list_vectors(api)]


def count_queue_rows(database):
    with database.begin_read_committed() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(tables.pending_embeddings))


def run_work(api):
    return run_pending_work(api.service, "c", JobProgress())


def corrupt_first_input(api):
    queue = tables.pending_embeddings
    with api.service.database.begin_write() as connection:
        key = connection.scalar(sa.select(sa.func.min(queue.c.region_key)))
        connection.execute(queue.update().filter_by(region_key=key).values(data=b"corrupt"))


def test_upload_is_pending_until_its_embedding_is_stored(queued_client):
    assert list_vector_sizes(queued_client) == [0] * 3
    assert get_collection(queued_client)["pending"] >= 3
    revision = queued_client.service.get_collection("c").revision

    assert run_work(queued_client) == []

    collection = queued_client.service.get_collection("c")
    assert list_vector_sizes(queued_client) == [VECTOR_SIZE] * 3
    assert collection.revision == revision + 3
    assert not collection.has_pending_embeddings
    assert get_collection(queued_client)["pending"] == 0


def test_stored_embedding_equals_that_of_the_same_query(queued_client):
    run_work(queued_client)
    image, mask = generate_defect("pit", 1)
    hit = queued_client.search_hits(image=image, mask=mask, descriptor="neural")[0]
    assert hit["id"] == "pit-1"
    assert hit["distance"] < 1e-3


def test_describe_with_parameters_that_contradict_the_model_uses_its_own(start, model):
    api = start(background=False, neural_model=model)
    drawing = generate_drawing("gear", 0, 200)
    [expected] = api.describe(drawing, "neural")
    digest = PretrainedModel(model, 1).find_identity().digest
    params = {"model": digest, "width": 7, "input_kind": "surface"}
    assert len(expected["vector"]) == 2 * WIDTH
    assert api.describe(drawing, "neural", params=params) == [expected]


def test_scheduler_embeds_the_queue_of_another_process(queued_client, start, model, database_url):
    start(neural_model=model, database_url=database_url)
    queued_client.wait_until_idle()
    assert list_vector_sizes(queued_client) == [VECTOR_SIZE] * 3


def test_batch_concurrent_with_delete_and_replace_fills_only_current_regions(
    queued_client, monkeypatch
):
    store_batch = embeddings._store_batch
    image, mask = generate_defect("crack", 0)

    def store_after_changes(*arguments):
        assert queued_client.delete(f"{COLLECTION_URL}/images/pit-0").is_success
        url = f"{COLLECTION_URL}/images/pit-1"
        assert_status(queued_client.send_form(url, "PUT", image=image, mask=mask))
        store_batch(*arguments)

    key = queued_client.service.get_collection("c").key
    with monkeypatch.context() as patch:
        patch.setattr(embeddings, "_store_batch", store_after_changes)
        embeddings.embed_next_batch(queued_client.service, key, wait=True)
    assert list_vector_sizes(queued_client) == [VECTOR_SIZE, 0]

    run_work(queued_client)
    hit = queued_client.search_hits(image=image, mask=mask, descriptor="neural")[0]
    assert hit["id"] == "pit-1"
    assert hit["distance"] < 1e-3


def test_failed_commit_leaves_the_batch_queued(queued_client, monkeypatch):
    def fail_to_log(*_):
        raise OSError("disk failure")

    with monkeypatch.context() as patch:
        patch.setattr(embeddings, "log_change", fail_to_log)
        with pytest.raises(OSError, match="disk failure"):
            run_work(queued_client)
    assert list_vector_sizes(queued_client) == [0] * 3
    run_work(queued_client)
    assert list_vector_sizes(queued_client) == [VECTOR_SIZE] * 3


def test_corrupt_input_blocks_no_other_and_is_reported(queued_client):
    corrupt_first_input(queued_client)
    run_work(queued_client)
    collection = get_collection(queued_client)
    assert list_vector_sizes(queued_client) == [0, VECTOR_SIZE, VECTOR_SIZE]
    assert collection["pending"] == 0
    assert list_warning_codes(collection) == ["embedding-failed"]


def test_patch_after_failure_queues_the_input_again(queued_client, monkeypatch):
    def fail_to_embed(*_):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(embeddings, "embed_input", fail_to_embed)
        run_work(queued_client)
    assert assert_status(queued_client.patch(COLLECTION_URL, json={}))["warnings"] == []
    run_work(queued_client)
    assert list_vector_sizes(queued_client) == [VECTOR_SIZE] * 3


def test_check_accepts_pending_inputs_and_replaces_a_corrupt_one(queued_client):
    assert list(check_integrity(queued_client.service, lambda *_: None)) == []
    corrupt_first_input(queued_client)
    run_work(queued_client)

    [issue] = check_integrity(queued_client.service, lambda *_: None)
    run_work(queued_client)

    assert issue.is_repaired
    assert list_vector_sizes(queued_client) == [VECTOR_SIZE] * 3


def test_disabling_neural_deletes_the_queue(queued_client):
    assert_status(queued_client.patch(COLLECTION_URL, json={"neural": False}))
    run_work(queued_client)
    assert list_vectors(queued_client) == []
    assert count_queue_rows(queued_client.service.database) == 0


def test_reverted_change_embeds_the_inputs_that_were_queued(queued_client):
    assert_status(queued_client.patch(COLLECTION_URL, json={"neural": False}))
    embeddings.drain_embeddings(
        queued_client.service, queued_client.service.get_collection("c").key
    )
    assert_status(queued_client.patch(COLLECTION_URL, json={"neural": True}))
    run_work(queued_client)
    assert list_vector_sizes(queued_client) == [VECTOR_SIZE] * 3


def test_drain_beside_server_embeds_each_input_once(queued_client, monkeypatch):
    monkeypatch.setattr(embeddings, "_BATCH_SIZE_PER_WORKER", 1)
    service = queued_client.service
    monkeypatch.setattr(service.settings, "workers", 1)
    monkeypatch.setattr(service.extractor.embedder, "queue_lock", nullcontext())  # of each process
    key = service.get_collection("c").key
    embed_batch = embeddings._embed_batch
    embedded_keys = []

    def embed_beside_server(service, encoder, spec, batch, stop_requested):
        embedded_keys.extend(item.region_key for item in batch)
        if len(embedded_keys) == 1:
            embeddings.embed_next_batch(service, key, wait=True)
        return embed_batch(service, encoder, spec, batch, stop_requested)

    monkeypatch.setattr(embeddings, "_embed_batch", embed_beside_server)
    embeddings.drain_embeddings(service, key)
    assert len(embedded_keys) == 3
    assert list_vector_sizes(queued_client) == [VECTOR_SIZE] * 3


def test_deleting_the_collection_deletes_the_queue(queued_client):
    assert queued_client.delete(COLLECTION_URL).is_success
    assert count_queue_rows(queued_client.service.database) == 0


def test_restored_backup_embeds_the_inputs_that_were_queued(queued_client, start, model, tmp_path):
    create_backup(queued_client.service, tmp_path / "backup", lambda *_: None)
    with StorageContext(Settings(data=tmp_path / "restored")) as storage:
        restore_backup(storage, tmp_path / "backup", lambda *_: None)
    restored = start(data=tmp_path / "restored", neural_model=model)
    restored.wait_until_idle()
    assert list_vector_sizes(restored) == [VECTOR_SIZE] * 3


def test_figures_that_share_an_input_are_embedded_once(start, model, monkeypatch):
    api = start(background=False, neural_model=model)
    api.create_collection("drawings", neural=True, descriptors=["ahdh"])
    figures = [(generate_drawing("gear", 8, 500), 200, 300, "FIG. 1")]
    figures.append((generate_drawing("truss", 1, 500), 900, 1200, "FIG. 2"))
    for id in ("first", "second"):
        api.add(draw_sheet(*figures), id=id)
    inputs = []
    monkeypatch.setattr(embeddings, "embed_input", lambda *call: inputs.append(call[2]) or b"12")
    embeddings.drain_embeddings(api.service, api.service.get_collection("c").key)
    assert len(list_vectors(api)) == 6
    assert len(inputs) == 3


def test_snapshot_built_before_the_embeddings_serves_them_afterwards(start, tmp_path, model_cache):
    model = save_tiny_model(tmp_path / "model", "siglip")
    api = start(background=False, neural_model=model, snapshot_regions=2)
    api.create_collection("drawings", neural=True)
    for kind in ("gear", "truss", "bottle"):
        api.add(generate_drawing(kind, 0, 200), id=kind)
    build_snapshot(api.service, api.service.get_collection("c"))
    assert api.search_ids(text="gear") == []
    run_work(api)
    assert api.service.get_collection("c").snapshot
    assert len(api.search_ids(text="gear")) == 3
    assert list(check_integrity(api.service, lambda *_: None)) == []


def test_missing_model_warns_and_its_arrival_fills_the_embeddings(start, tmp_path, model_cache):
    directory = tmp_path / "later"
    api = start(neural_model=str(directory))
    api.create_collection("defects", neural=True)
    add_defect(api, 0)
    assert list_warning_codes(api.wait_until_idle()) == ["model-unavailable"]
    image, mask = generate_defect("pit", 0)
    response = assert_status(api.send_form(f"{COLLECTION_URL}/search", image=image, mask=mask))
    assert [hit["id"] for hit in response["hits"]] == ["pit-0"]
    assert "model-unavailable" in list_warning_codes(response)

    PretrainedModel(save_tiny_model(directory), 1).install()

    wait_until(lambda: list_vector_sizes(api) == [VECTOR_SIZE])
    assert api.wait_until_idle()["warnings"] == []


def test_server_with_another_model_recomputes_all_but_frozen_collections(start, model, tmp_path):
    old = start(background=False, neural_model=model)
    for name in ("c", "frozen"):
        old.create_collection("defects", name, neural=True, descriptors=["tint"])
    add_defect(old, 0)
    run_work(old)
    frozen = assert_status(old.patch("/v1/collections/frozen", json={"frozen": True}))
    [old_vector] = list_vectors(old)

    new = start(background=False, neural_model=save_tiny_model(tmp_path / "new", seed=1))
    run_work(new)
    assert list_vectors(new) == [old_vector]  # a command migrates nothing
    new.service.extractor.embedder.is_serving = True
    with BackgroundScheduler(new.service):
        wait_until(
            lambda: list_vector_sizes(new) == [VECTOR_SIZE] and list_vectors(new) != [old_vector]
        )
        assert new.wait_until_idle()["warnings"] == []
        assert new.wait_until_idle("frozen")["descriptors"] == frozen["descriptors"]


def test_server_with_mistyped_model_keeps_the_vectors(start, model, tmp_path):
    old = start(background=False, neural_model=model)
    old.create_collection("defects", neural=True, descriptors=["tint"])
    add_defect(old, 0)
    run_work(old)

    new = start(background=False, neural_model=str(tmp_path / "mistyped"))
    new.service.extractor.embedder.is_serving = True
    with BackgroundScheduler(new.service):
        wait_until(lambda: get_collection(new)["warnings"])
        assert_status(new.patch(COLLECTION_URL, json={"neural": True}))
        new.wait_until_idle()
    assert list_vector_sizes(new) == [VECTOR_SIZE]


@pytest.mark.parametrize(
    ("profile", "setting", "fields", "expected"),
    [
        ("drawings", True, {}, True),
        ("defects", True, {}, True),
        ("shapes", True, {}, False),
        ("drawings", True, {"neural": False}, False),
        ("drawings", True, {"descriptors": ["ahdh"]}, False),
        ("drawings", False, {}, False),
        ("shapes", False, {"neural": True}, True),
    ],
)
def test_create_collection_selects_the_neural_default(
    start, model_cache, profile, setting, fields, expected
):
    collection = start(background=False, neural=setting).create_collection(profile, **fields)
    assert collection["neural"] is expected
    assert collection["warnings"] == []
