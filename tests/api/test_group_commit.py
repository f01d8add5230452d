"""Concurrent adds that share one transaction."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from shapeseek.core.errors import DatabaseUnavailableError, ImageIdConflictError
from shapeseek.core.principal import Principal
from shapeseek.extraction.pipeline import ImageInput
from shapeseek.imaging.io.encode import encode_png
from shapeseek.services.admin.audit_log import list_audit_events
from shapeseek.services.collections import image_storage
from shapeseek.services.collections.ingestion import add_image
from shapeseek.storage.files.file_groups import list_file_names
from shapeseek.storage.repositories.images import list_image_keys


@pytest.fixture
def service(start, database_url, monkeypatch):
    """A service whose first group waits until it has three adds."""
    api = start(database_url=database_url, background=False)
    api.create_collection("defects")
    committer = api.service.group_committer
    close_group = committer._close_group

    def close_first_group(key, group, _count_siblings):
        close_group(key, group, lambda: 3)
        monkeypatch.setattr(committer, "_close_group", close_group)

    monkeypatch.setattr("shapeseek.services.context.group_commit._MAX_DELAY_SECONDS", 60)
    monkeypatch.setattr(committer, "_close_group", close_first_group)
    return api.service


def add_concurrently(service, ids):
    """Add distinct images, each as the user `user-<index>`. Return the futures."""

    def add_as_user(index):
        pixels = np.random.default_rng(index).integers(0, 256, (32, 32), np.uint8)
        context = service.with_principal(Principal(user=f"user-{index}"))
        return add_image(context, "c", ImageInput(encode_png(pixels)), ids[index])

    with ThreadPoolExecutor(len(ids)) as executor:
        return [executor.submit(add_as_user, index) for index in range(len(ids))]


def count_images(service):
    key = service.get_collection("c").key
    with service.database.begin_read_committed() as connection:
        return len(list_image_keys(connection, key))


def assert_files_match_rows(service):
    with service.database.begin_read_committed() as connection:
        expected_names = list_file_names(connection)
    assert {name for name, _ in service.files.list_files()} == expected_names


def test_group_commit_of_three_adds_keeps_each_reply_and_audit_event(service, monkeypatch):
    logged_counts = []
    log_change = image_storage.log_change

    def record_change(connection, collection, keys):
        logged_counts.append(len(keys))
        log_change(connection, collection, keys)

    monkeypatch.setattr(image_storage, "log_change", record_change)
    futures = add_concurrently(service, "abc")
    assert logged_counts == [3]
    assert [future.result()[1]["id"] for future in futures] == ["a", "b", "c"]
    assert service.get_collection("c").revision == 3
    events = list_audit_events(service, "c", 0, 10)
    users = {event["target"]: event["user"] for event in events if event["action"] == "add-image"}
    assert users == {"a": "user-0", "b": "user-1", "c": "user-2"}


def test_group_commit_with_failing_add_stores_the_others(service, monkeypatch):
    insert_regions = image_storage.insert_regions

    def fail_for_image_b(connection, collection_key, images):
        if any(image.id_seed[0] == "b" for image in images):
            raise ImageIdConflictError("Injected.", "")
        insert_regions(connection, collection_key, images)

    monkeypatch.setattr(image_storage, "insert_regions", fail_for_image_b)
    first, second, third = add_concurrently(service, "abc")
    assert first.result()[0] == "added"
    assert isinstance(second.exception(), ImageIdConflictError)
    assert third.result()[0] == "added"
    assert count_images(service) == 2
    assert_files_match_rows(service)


def test_group_commit_with_repeated_id_rejects_one_add(service):
    errors = [future.exception() for future in add_concurrently(service, "aab")]
    assert [type(error) for error in errors if error] == [ImageIdConflictError]
    assert count_images(service) == 2
    assert_files_match_rows(service)


def test_group_commit_with_lost_acknowledgement_fails_all_and_keeps_files(service, monkeypatch):
    begin_write = service.database.begin_write

    @contextmanager
    def commit_then_fail():
        with begin_write() as connection:
            yield connection
        raise DatabaseUnavailableError("Injected.", "")

    monkeypatch.setattr(service.database, "begin_write", commit_then_fail)
    errors = [future.exception() for future in add_concurrently(service, "abc")]
    assert [type(error) for error in errors] == [DatabaseUnavailableError] * 3
    assert count_images(service) == 3
    assert_files_match_rows(service)
