"""The contract of the local and S3 file stores, and the errors specific to S3."""

import base64
import errno
import hashlib
import io
import mmap
import os
import socket
import sys
import time
import zipfile

import numpy as np
import pytest

from shapeseek.core.errors import InvalidInputError, NotFoundError, UnavailableError
from shapeseek.core.settings import Settings
from shapeseek.storage.files import s3
from shapeseek.storage.files.base import read_file
from shapeseek.storage.files.factory import open_file_store


@pytest.fixture(params=["local", "s3"])
def store(request, tmp_path):
    url = request.getfixturevalue("files_url") if request.param == "s3" else None
    return open_file_store(Settings(data=tmp_path, files_url=url))


def open_s3_store(url):
    return open_file_store(Settings(files_url=url))


def list_names(store, directory=""):
    return sorted(name for name, _ in store.list_files(directory))


def test_put_files_are_readable_and_listed(store):
    assert list_names(store) == []
    stream = io.BytesIO(b"stream")
    store.put({"a/1": b"one", "a/b/2": stream, "ab/empty": b""})
    assert not stream.closed
    assert [read_file(store, name) for name in list_names(store)] == [b"one", b"stream", b""]
    assert list_names(store, "a") == ["a/1", "a/b/2"]
    assert list_names(store, "missing") == []
    assert all(abs(modified - time.time()) < 600 for _, modified in store.list_files())
    with pytest.raises(NotFoundError):
        store.open("a/2")


def test_delete_keeps_files_with_similar_names(store, monkeypatch):
    monkeypatch.setattr(s3, "_PAGE_SIZE", 3)
    file_names = [f"{directory}/{index % 2}/{index}" for directory in "ab" for index in range(8)]
    store.put(dict.fromkeys([*file_names, "ab/1", "b/0/0.mask"], b"x"))
    assert list_names(store, "a") == sorted(file_names[:8])
    store.delete()
    store.delete(*file_names[8:], "never/there")
    for directory in ("a", "never"):
        store.delete_prefix(directory)
    assert list_names(store) == ["ab/1", "b/0/0.mask"]


def test_open_large_archive_is_seekable(store):
    generator = np.random.default_rng(0)
    archive_stream = io.BytesIO()
    members = {
        str(index): generator.bytes(size) for index, size in enumerate([17 * 2**20, 10, 300_000, 0])
    }
    with zipfile.ZipFile(
        archive_stream, "w"
    ) as archive:  # uploaded in parts, and read through the disk
        for name, data in members.items():
            archive.writestr(name, data)
    archive_stream.seek(0)
    store.put({"archive": archive_stream})
    with store.open("archive") as file:
        assert file.seek(0, os.SEEK_END) == len(archive_stream.getvalue())
        assert file.read(1) == b""
        with zipfile.ZipFile(file) as archive:
            assert {name: archive.read(name) for name in reversed(members)} == members
        file.seek(5)
        assert file.read(7) + file.read() == archive_stream.getvalue()[5:]


def test_private_copy_after_delete_stays_mapped(store):
    store.put({"small": b"mapped"})
    with store.open_private_copy("small") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    store.delete("small")
    assert mapped[:] == b"mapped"


def test_put_on_full_disk_leaves_no_file(store):
    class FullDiskStream(io.BytesIO):
        def read(self, size=-1):
            if self.tell():
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().read(size)

    with pytest.raises(UnavailableError) as raised:
        store.put({"a/whole": b"whole", "a/partial": FullDiskStream(bytes(9 * 2**20))})
    assert raised.value.code == "storage-full"
    assert list_names(store) == []


def test_s3_batch_delete_sends_content_md5(files_url):
    store = open_s3_store(files_url)
    requests = []
    store._client.meta.events.register("before-send", lambda request, **_: requests.append(request))
    store.delete("a", "b")
    [request] = requests
    assert base64.b64decode(request.headers["Content-MD5"]) == hashlib.md5(request.body).digest()


def test_s3_stores_with_different_prefixes_are_isolated(files_url):
    first, second = (open_s3_store(files_url + suffix) for suffix in ("/", "2"))
    first.put({"a": b"1"})
    second.put({"a": b"2"})
    first.delete_prefix("")
    assert list_names(first) == []
    assert read_file(second, "a") == b"2"


@pytest.mark.parametrize("url", ["bucket", "s3://", "https://bucket/a", "s3://key:secret@bucket"])
def test_s3_invalid_url_is_refused(url, files_url):
    with pytest.raises(InvalidInputError, match="s3://bucket/prefix"):
        open_s3_store(url)


def test_s3_wrong_bucket_key_or_endpoint_fails_on_open(files_url, monkeypatch):
    with pytest.raises(UnavailableError, match="NoSuchBucket"):
        open_s3_store("s3://missing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(UnavailableError, match="SignatureDoesNotMatch"):
        open_s3_store(files_url)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "AWS_ENDPOINT_URL", f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        )
        with pytest.raises(UnavailableError, match="EndpointConnectionError"):
            open_s3_store(files_url)


def test_s3_without_boto3_names_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    monkeypatch.delitem(sys.modules, s3.__name__)
    with pytest.raises(InvalidInputError, match=r"pip install '\.\[cluster\]'"):
        open_s3_store("s3://bucket")
