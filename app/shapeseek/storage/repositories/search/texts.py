"""The full-text index of metadata: FTS5 on SQLite, and a GIN index on PostgreSQL.

Migration 0004 creates both. Deleting a document, image or region cascades to its texts.
"""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sql
from sqlalchemy import Connection, Table

from shapeseek.core.words import Phrase
from shapeseek.storage.database import Database
from shapeseek.storage.metadata_terms import build_text_rows, encode_term
from shapeseek.storage.tables import documents, images, regions, texts

_OWNER_COLUMNS = {documents: "document_key", images: "image_key", regions: "region_key"}
_INSERT_TEXTS = texts.insert()
# CROSS JOIN makes SQLite start from the matches instead of the collection's texts.
_SQLITE_SEARCH = sql.text(
    "SELECT DISTINCT digest FROM full_text CROSS JOIN texts ON texts.key = full_text.rowid "
    "WHERE full_text MATCH :query AND collection_key = :collection"
)
_POSTGRESQL_SEARCH = sql.text(
    "SELECT DISTINCT digest FROM texts WHERE collection_key = :collection "
    "AND to_tsvector('simple', terms) @@ to_tsquery('simple', :query)"
)


def insert_texts(
    connection: Connection,
    collection_key: int,
    owner_table: Table,
    metadata_by_key: Mapping[int, Mapping[str, Any]],
) -> None:
    """Index the metadata of new rows of `owner_table`: `documents`, `images` or `regions`."""
    rows = [
        row | {"collection_key": collection_key, _OWNER_COLUMNS[owner_table]: key}
        for key, metadata in metadata_by_key.items()
        for row in build_text_rows(metadata)
    ]
    if rows:
        connection.execute(_INSERT_TEXTS, rows)


def replace_texts(
    connection: Connection,
    collection_key: int,
    owner_table: Table,
    key: int,
    metadata: Mapping[str, Any],
) -> None:
    connection.execute(texts.delete().where(texts.c[_OWNER_COLUMNS[owner_table]] == key))
    insert_texts(connection, collection_key, owner_table, {key: metadata})


def find_text_digests(database: Database, collection_key: int, phrase: Phrase) -> list[int]:
    """Return the digests of the collection's texts that contain `phrase`."""
    terms = list(map(encode_term, phrase.words))
    if database.is_embedded:
        statement = _SQLITE_SEARCH
        query = f'"{" ".join(terms)}"{"*" if phrase.is_prefix else ""}'
    else:
        statement = _POSTGRESQL_SEARCH
        query = " <-> ".join(terms) + (":*" if phrase.is_prefix else "")
    with database.begin_read_committed() as connection:
        return list(connection.scalars(statement, {"query": query, "collection": collection_key}))
