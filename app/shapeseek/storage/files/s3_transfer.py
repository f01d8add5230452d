"""Checksums that every S3-compatible store accepts, and downloads that resume."""

import base64
import hashlib
import shutil
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import IO, Any

import urllib3
from botocore import exceptions
from botocore.awsrequest import AWSRequest

from shapeseek.core.errors import NotFoundError, UnavailableError

_CHUNK_BYTES = 2**16
# User metadata, because many stores have no checksums, and an ETag is not always an MD5 digest.
_CRC_METADATA_KEY = "shapeseek-crc32"
# A download that has begun survives an outage of this length, during which a request may wait.
_RESUME_TIMEOUT_SECONDS = 30.0
_RESUME_DELAY_SECONDS = 1.0  # after an attempt that received nothing
_NETWORK_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    urllib3.exceptions.SSLError,  # boto3 does not wrap it while a body is read
)

type _GetObject = Callable[..., Mapping[str, Any]]


def make_s3_error(reason: object) -> UnavailableError:
    hint = "Try again shortly, or check the bucket, the endpoint and the credentials."
    return UnavailableError("files-unavailable", f"The S3 store failed: {reason}.", hint)


def set_content_md5(request: AWSRequest, **_: object) -> None:
    """Make the store verify the body by Content-MD5, in place of boto3's newer checksum headers."""
    digest = hashlib.md5(usedforsecurity=False)
    for chunk in _iterate_chunks(request.body or b""):
        digest.update(chunk)
    for name in ("Content-MD5", "x-amz-checksum-crc32", "x-amz-sdk-checksum-algorithm"):
        del request.headers[name]
    request.headers["Content-MD5"] = base64.b64encode(digest.digest()).decode()


def build_checksum_metadata(data: bytes | IO[bytes]) -> dict[str, str]:
    """Return the object metadata that `download_object` verifies."""
    return {_CRC_METADATA_KEY: _compute_crc(data)}


def download_object(get_object: _GetObject, file: IO[bytes]) -> None:
    """Write the object into the empty `file`, verify it, and rewind `file`.

    `get_object` is boto3's method with the bucket and the key bound.
    """
    response = get_object(ChecksumMode="ENABLED")
    try:
        _copy_body(response, file)
    except _NETWORK_ERRORS:
        _resume_download(get_object, response, file)
    file.seek(0)
    metadata = {key.lower(): value for key, value in response["Metadata"].items()}
    expected_crc = metadata.get(_CRC_METADATA_KEY)  # absent if another program wrote the object
    if expected_crc and _compute_crc(file) != expected_crc:
        message = "The file in the S3 store does not match the CRC-32 of its upload."
        hint = "To repair a stored image, add the same file again with the same `id` and `mask`."
        raise NotFoundError("file-corrupt", message, hint)


def _resume_download(
    get_object: _GetObject, first_response: Mapping[str, Any], file: IO[bytes]
) -> None:
    size = first_response["ContentLength"]
    etag = first_response["ETag"]
    deadline = time.monotonic() + _RESUME_TIMEOUT_SECONDS
    while (offset := file.tell()) < size:
        try:
            response = get_object(Range=f"bytes={offset}-", IfMatch=etag)
            # Some stores ignore If-Match or Range.
            is_remainder = response["ContentLength"] == size - offset
            if response["ETag"] != etag or not is_remainder:
                response["Body"].close()
                raise make_s3_error(f"a broken download did not continue at byte {offset}")
            _copy_body(response, file)
        except (*_NETWORK_ERRORS, exceptions.ClientError) as error:
            is_permanent = (
                isinstance(error, exceptions.ClientError)
                and error.response["ResponseMetadata"]["HTTPStatusCode"] < 500
            )
            if file.tell() > offset:
                deadline = time.monotonic() + _RESUME_TIMEOUT_SECONDS
            elif is_permanent or time.monotonic() >= deadline:
                raise
            else:
                time.sleep(_RESUME_DELAY_SECONDS)


def _copy_body(response: Mapping[str, Any], file: IO[bytes]) -> None:
    with closing(response["Body"]) as body:
        shutil.copyfileobj(body, file, _CHUNK_BYTES)


def _compute_crc(data: bytes | IO[bytes]) -> str:
    crc = 0
    for chunk in _iterate_chunks(data):
        crc = zlib.crc32(chunk, crc)
    return f"{crc:08x}"


def _iterate_chunks(data: bytes | IO[bytes]) -> Iterator[bytes]:
    """Yield the rest of `data`, and then restore a stream's position."""
    if isinstance(data, bytes):
        yield data
        return
    start = data.tell()
    yield from iter(partial(data.read, _CHUNK_BYTES), b"")
    data.seek(start)
