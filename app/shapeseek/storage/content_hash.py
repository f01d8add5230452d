"""The formula of `images.content`. Stored rows depend on it, so its result must never change."""

import hashlib

_EMPTY_DIGEST = hashlib.sha256().hexdigest()


def combine_content_digests(
    file_digest: str, mask_digest: str | None, segmentation_json: str
) -> str:
    """The content hash, from the hexadecimal SHA-256 digests of the original and its mask."""
    parts = (file_digest, mask_digest or _EMPTY_DIGEST, segmentation_json)
    return hashlib.sha256(repr(parts).encode()).hexdigest()
