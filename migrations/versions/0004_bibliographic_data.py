"""Front page records, the full-text index of metadata, and the index of patent numbers."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from alembic import op

from shapeseek.storage.metadata_terms import build_number_rows, build_text_rows

revision = "0004"
down_revision = "0003"

BATCH_SIZE = 500  # bounds memory: one row has up to 64 KiB of metadata
KEY_TYPE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
SECURE_DELETE_VERSION = 3, 42


def define_table(name: str, *columns: str) -> sa.TableClause:
    metadata = sa.column("metadata", sa.JSON())
    return sa.table(name, sa.column("key"), metadata, *map(sa.column, columns))


documents = define_table("documents", "collection_key", "id")
images = define_table("images", "collection_key")
regions = define_table("regions", "image_key")


def upgrade() -> None:
    op.add_column("documents", sa.Column("front_page", sa.JSON(none_as_null=True), nullable=True))
    index_numbers(create_number_table())
    index_texts(create_text_table())
    create_full_text_index()


def define_parent_key(table: str, parent: str, **options: Any) -> sa.Column[Any]:
    name = f"{parent}_key"
    reference = sa.ForeignKey(f"{parent}s.key", name=f"fk_{table}_{name}", ondelete="CASCADE")
    return sa.Column(name, KEY_TYPE, reference, **options)


def create_number_table() -> sa.Table:
    table = op.create_table(
        "document_numbers",
        define_parent_key("document_numbers", "document", nullable=False),
        sa.Column("is_citation", sa.Boolean(), nullable=False),
        sa.Column("number", sa.Text(), nullable=False),
        sa.Column("collection_key", KEY_TYPE, nullable=False),
        sa.PrimaryKeyConstraint(
            "document_key", "is_citation", "number", name="pk_document_numbers"
        ),
    )
    op.create_index("ix_document_numbers_lookup", table.name, ["number", "collection_key"])
    return table


def create_text_table() -> sa.Table:
    owners = "document", "image", "region"
    table = op.create_table(
        "texts",
        sa.Column("key", KEY_TYPE, nullable=False),
        sa.Column("collection_key", KEY_TYPE, nullable=False),
        *(define_parent_key("texts", owner, nullable=True) for owner in owners),
        sa.Column("digest", sa.BigInteger(), nullable=False),
        sa.Column("terms", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_texts"),
        sqlite_autoincrement=True,
    )
    for owner in owners:
        op.create_index(f"ix_texts_{owner}_key", "texts", [f"{owner}_key"])
    return table


def select_batches(query: sa.Select[Any]) -> Iterator[Sequence[sa.Row[Any]]]:
    """The first column of `query` is a unique key."""
    key = query.selected_columns[0]
    query = query.order_by(key).limit(BATCH_SIZE)
    last_key = 0
    while rows := op.get_bind().execute(query.where(key > last_key)).all():
        yield rows
        last_key = rows[-1][0]


def insert_rows(table: sa.Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        op.get_bind().execute(table.insert(), rows)


def index_numbers(table: sa.Table) -> None:
    for batch in select_batches(sa.select(documents)):
        rows = [
            row | {"document_key": key, "collection_key": collection_key}
            for key, metadata, collection_key, id in batch
            for row in build_number_rows(id, metadata)
        ]
        insert_rows(table, rows)


def index_texts(table: sa.Table) -> None:
    queries = {
        "document_key": sa.select(*documents.c["key", "metadata", "collection_key"]),
        "image_key": sa.select(images),
        "region_key": sa.select(*regions.c["key", "metadata"], images.c.collection_key).join_from(
            regions, images, regions.c.image_key == images.c.key
        ),
    }
    for owner_column, query in queries.items():
        for batch in select_batches(query):
            rows = [
                row | {owner_column: key, "collection_key": collection_key}
                for key, metadata, collection_key in batch
                for row in build_text_rows(metadata)
            ]
            insert_rows(table, rows)


def create_full_text_index() -> None:
    if op.get_bind().dialect.name != "sqlite":
        op.execute("CREATE INDEX full_text ON texts USING gin (to_tsvector('simple', terms))")
        return
    op.execute(
        "CREATE VIRTUAL TABLE full_text USING fts5"
        "(terms, content=texts, content_rowid=key, tokenize=ascii, columnsize=0)"
    )
    if sqlite3.sqlite_version_info >= SECURE_DELETE_VERSION:
        # Otherwise the words of deleted metadata stay in the file until a later merge.
        op.execute("INSERT INTO full_text (full_text, rank) VALUES ('secure-delete', 1)")
    op.execute("INSERT INTO full_text (full_text) VALUES ('rebuild')")
    op.execute(
        "CREATE TRIGGER full_text_insert AFTER INSERT ON texts BEGIN "
        "INSERT INTO full_text (rowid, terms) VALUES (new.key, new.terms); END"
    )
    op.execute(
        "CREATE TRIGGER full_text_delete AFTER DELETE ON texts BEGIN "
        "INSERT INTO full_text (full_text, rowid, terms) VALUES ('delete', old.key, old.terms); END"
    )
