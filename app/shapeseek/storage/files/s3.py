"""Stored files in an S3 bucket. boto3's own variables give the endpoint and the credentials."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import batched
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import boto3
import urllib3
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from shapeseek.core.errors import InvalidInputError, UnavailableError
from shapeseek.storage.files.base import (
    STORE_ID_FILE,
    make_file_not_found_error,
    translate_disk_errors,
)
from shapeseek.storage.files.s3_transfer import (
    build_checksum_metadata,
    download_object,
    make_s3_error,
    set_content_md5,
)

_PAGE_SIZE = 1000  # S3's limit on the keys in one listing, and in one delete
_MULTIPART_THRESHOLD_BYTES = 2**23  # as in boto3. A smaller file needs no transfer threads
_MAX_MEMORY_BYTES = 2**24  # of a downloaded file. A larger one spools to disk
# A request is waiting, so give up in seconds where boto3 would keep trying for minutes.
_CONFIG = Config(
    connect_timeout=5,
    read_timeout=30,
    retries={"mode": "standard", "total_max_attempts": 3},
    max_pool_connections=64,
    # By default an upload over HTTPS is `aws-chunked` with a trailer, which many stores reject.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)


class S3FileStore:
    def __init__(self, url: str, spool_directory: Path) -> None:
        if not (match := re.fullmatch(r"s3://([\w.-]+)(?:/([^?#]*))?", url, re.ASCII)):
            message = "SHAPESEEK_FILES_URL is not an S3 address."
            raise InvalidInputError(
                "files-url", message, "Write s3://bucket or s3://bucket/prefix."
            )
        self._bucket = match[1]
        self._prefix = _normalize_prefix(match[2] or "")
        self._spool_directory = str(spool_directory)
        with _translate_s3_errors():
            self._client = boto3.Session().client("s3", config=_CONFIG)
            for operation in ("PutObject", "UploadPart", "DeleteObjects"):
                self._client.meta.events.register(f"before-sign.s3.{operation}", set_content_md5)
            # A wrong bucket or credential then fails at start-up, not at the first upload.
            self._client.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1)

    def put(self, files: Mapping[str, bytes | IO[bytes]]) -> None:
        written_names = []
        try:
            for name, data in files.items():  # each object is written atomically
                self._upload_object(name, data)
                written_names.append(name)
        except BaseException:
            with suppress(UnavailableError):
                self.delete(*written_names)
            raise

    def open(self, name: str) -> IO[bytes]:
        """Download the file, so that seeking needs no request."""
        with _translate_s3_errors(), ExitStack() as cleanup:
            copy = cleanup.enter_context(
                SpooledTemporaryFile(_MAX_MEMORY_BYTES, dir=self._spool_directory)
            )
            location = self._get_object_location(name)
            try:
                download_object(partial(self._client.get_object, **location), copy)
            except self._client.exceptions.NoSuchKey:
                raise make_file_not_found_error() from None
            cleanup.pop_all()
        return copy

    def open_private_copy(self, name: str) -> IO[bytes]:
        return self.open(name)

    def delete(self, *names: str) -> None:
        for batch in batched([self._prefix + name for name in names], _PAGE_SIZE):
            self._delete_keys(list(batch))

    def delete_prefix(self, prefix: str) -> None:
        for page in self._list_object_pages(prefix):
            self._delete_keys([entry["Key"] for entry in page])

    def list_files(self, prefix: str = "") -> Iterator[tuple[str, float]]:
        for page in self._list_object_pages(prefix):
            for entry in page:
                name = entry["Key"].removeprefix(self._prefix)
                is_directory = entry["Key"].endswith("/")  # consoles create such keys
                if name != STORE_ID_FILE and not is_directory:
                    yield name, entry["LastModified"].timestamp()

    def _upload_object(self, name: str, data: bytes | IO[bytes]) -> None:
        location = self._get_object_location(name)
        with _translate_s3_errors():
            metadata = build_checksum_metadata(data)
            if isinstance(data, bytes) or _count_remaining_bytes(data) < _MULTIPART_THRESHOLD_BYTES:
                self._client.put_object(**location, Body=data, Metadata=metadata)
            else:  # multipart, since one request is limited to 5 GB
                self._client.upload_fileobj(
                    _NonClosingStream(data),
                    **location,
                    ExtraArgs={"Metadata": metadata},
                    # The CRT client, which boto3 may prefer, would send trailing checksums.
                    Config=TransferConfig(preferred_transfer_client="classic"),
                )

    def _get_object_location(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    def _list_object_pages(self, prefix: str) -> Iterator[list[dict[str, Any]]]:
        with _translate_s3_errors():
            for page in self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket,
                Prefix=self._prefix + _normalize_prefix(prefix),
                PaginationConfig={"PageSize": _PAGE_SIZE},
            ):
                if entries := page.get("Contents"):
                    yield entries

    def _delete_keys(self, keys: list[str]) -> None:
        objects = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
        with _translate_s3_errors():
            response = self._client.delete_objects(Bucket=self._bucket, Delete=objects)
        if errors := response.get("Errors"):  # the request as a whole still succeeds
            raise make_s3_error(f"it would not delete a file ({errors[0]['Code']})")


class _NonClosingStream:
    """boto3 closes a stream that it has uploaded, but the caller of `put` owns the stream."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.read = stream.read
        self.seek = stream.seek
        self.tell = stream.tell

    def close(self) -> None:
        pass


def _count_remaining_bytes(stream: IO[bytes]) -> int:
    start = stream.tell()
    end = stream.seek(0, os.SEEK_END)
    stream.seek(start)
    return end - start


def _normalize_prefix(name: str) -> str:
    return f"{name.strip('/')}/".lstrip("/")


@contextmanager
def _translate_s3_errors() -> Iterator[None]:
    """Users see these errors, so omit boto3's messages, which contain the endpoint and the key."""
    with translate_disk_errors():
        try:
            yield
        except ClientError as error:
            raise make_s3_error(error.response.get("Error", {}).get("Code")) from error
        except (BotoCoreError, Boto3Error, urllib3.exceptions.HTTPError) as error:
            raise make_s3_error(type(error).__name__) from error
