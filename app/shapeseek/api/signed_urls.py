"""Short-lived signed URLs of stored images, since an <img> cannot send an API key."""

import hashlib
import hmac
import re
import time
from collections.abc import Sequence
from urllib.parse import quote

from starlette.datastructures import QueryParams

_TOKEN = re.compile(r"(?P<expires>[0-9]{1,12})\.(?P<key_id>\w+)")


class UrlSigner:
    """A signature covers the path, `page` and `box`, so a URL opens only what it was made for."""

    def __init__(self, secret: str, lifetime_seconds: int) -> None:
        self._secret = hashlib.sha256(secret.encode()).digest()
        self._lifetime_seconds = lifetime_seconds

    def _create_token(self, key_id: str, expires: int, path: str, page: str, box: str) -> str:
        message = repr((expires, key_id, path, page, box)).encode()
        signature = hashlib.blake2b(message, key=self._secret, digest_size=16).hexdigest()
        return f"{expires}.{key_id}.{signature}"

    def create_urls(
        self,
        base_url: str,
        key_id: str,
        collection_name: str,
        image_id: str,
        page: int,
        box: Sequence[int] | None,
    ) -> dict[str, str]:
        """The URLs carry `key_id`, so that revoking the key invalidates them too."""
        # Rounded down, so that a URL stays the same for long enough to be cached.
        step = self._lifetime_seconds // 4 + 1
        expires = (int(time.time()) + self._lifetime_seconds) // step * step
        quoted_id = quote(image_id, safe="")

        def sign_url(resource: str, page: str = "", box: str = "") -> str:
            prefix = f"v1/collections/{collection_name}/{resource}"
            token = self._create_token(key_id, expires, f"/{prefix}/{image_id}", page, box)
            url = f"{base_url}{prefix}/{quoted_id}?token={token}"
            return url + (f"&page={page}" if page else "") + (f"&box={box}" if box else "")

        return {
            "thumbnail": sign_url("thumbnails", str(page), ",".join(map(str, box or ()))),
            "page": sign_url("thumbnails", str(page)),
            "original": sign_url("originals"),
        }

    def verify_token(self, path: str, query: QueryParams) -> str | None:
        """The id of the key that the URL was signed for, or None if its `token` is not valid."""
        token = query.get("token", "")
        match = _TOKEN.match(token)
        if not match or int(match["expires"]) < time.time():
            return None
        page, box = ("&".join(query.getlist(name)) for name in ("page", "box"))
        expected = self._create_token(match["key_id"], int(match["expires"]), path, page, box)
        return match["key_id"] if hmac.compare_digest(expected.encode(), token.encode()) else None
