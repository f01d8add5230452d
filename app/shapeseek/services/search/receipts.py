"""Receipts: a search's outcome, signed so that a later request can save exactly that outcome.

The server stores nothing. The signature covers the collection, the examples and the options, so a
receipt is valid only with the query that produced it.
"""

import base64
import hashlib
import hmac
import json
import zlib
from collections.abc import Sequence
from typing import TypedDict

from shapeseek.core.errors import InvalidInputError
from shapeseek.core.types import encode_json
from shapeseek.ranking.query import QueryInput
from shapeseek.replies import Hit, ResponseWarning
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.services.search.options import SearchOptions
from shapeseek.storage.repositories.collections import Collection


class SearchOutcome(TypedDict):
    hits: list[Hit]
    warnings: list[ResponseWarning]
    model: int
    revision: int  # of the collection
    searched: float  # the Unix time at which the search started


class ReceiptSigner:
    """Creates and reads the receipts of one query."""

    def __init__(
        self,
        storage: StorageContext,
        collection: Collection,
        examples: Sequence[QueryInput],
        options: SearchOptions,
    ) -> None:
        query = (
            "receipt",
            collection.storage_prefix,
            options.serialize(),
            [_describe_input(example) for example in examples],
        )
        secret = storage.database.get_url_secret().encode()
        self._key = hmac.digest(secret, json.dumps(query, sort_keys=True).encode(), "sha256")

    def create_receipt(self, outcome: SearchOutcome) -> str:
        payload = base64.urlsafe_b64encode(zlib.compress(encode_json(outcome), level=1))
        return (self._sign_payload(payload) + b"." + payload).decode()

    def read_receipt(self, receipt: str) -> SearchOutcome:
        signature, _, payload = receipt.strip().encode().partition(b".")
        if not hmac.compare_digest(signature, self._sign_payload(payload)):
            raise InvalidInputError(
                "invalid-receipt",
                "`receipt` was altered, or belongs to another query or collection.",
                "Send it with the examples and options of its search, or search again.",
            )
        outcome: SearchOutcome = json.loads(zlib.decompress(base64.urlsafe_b64decode(payload)))
        return outcome

    def _sign_payload(self, payload: bytes) -> bytes:
        return hmac.digest(self._key, payload, "sha256").hex().encode()


def _describe_input(example: QueryInput) -> list[object]:
    sources = [
        {"sha256": hashlib.sha256(source).hexdigest()} if isinstance(source, bytes) else source
        for source in (example.source, example.mask)
    ]
    segmentation = example.segmentation.model_dump_json()
    return [*sources, segmentation, example.is_negative, example.is_feedback]
