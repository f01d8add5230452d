"""The data steps of the migration from format 0002 to 0003, on each database."""

from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command, config

from shapeseek.storage import tables
from shapeseek.storage.database import DATABASE_FILE, Database
from shapeseek.storage.migration import get_migrations_directory

PREDICTION = {"predicted": [], "confidence": None, "novel": False, "defect": False, "model": 1}
COLLECTION = {"key": 1, "name": "c", "folder": "f", "profile": "defects", "settings": {}}
IMAGE = {"collection_key": 1, "content": "", "file": "", "media_type": "", "skipped": [], "cut": {}}
REGION = {"id": "r", "kind": "defect", "whole": True, "metadata": {}}


def build_image(key, **values):
    numbers = dict.fromkeys(("bytes", "pages", "created"), 1)
    return "images", IMAGE | numbers | {"key": key, "id": str(key), "metadata": {}} | values


def build_region(key, image_key, **values):
    numbers = dict.fromkeys(("place", "page", "x", "y", "width", "height"), 1)
    return "regions", REGION | numbers | {"key": key, "image_key": image_key} | values


@pytest.fixture
def migrate_rows(tmp_path, database_url):
    """Insert (table name, row) pairs in format 0002, migrate, and return one column."""

    def migrate(rows, column):
        url = sa.make_url(database_url or f"sqlite:///{tmp_path / DATABASE_FILE}")
        url = url.set(drivername="postgresql+psycopg") if database_url else url
        collection = "collections", COLLECTION | {"revision": 0, "model": {}, "created": 1}
        with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
            options = config.Config(attributes={"connection": connection})
            options.set_main_option("script_location", str(get_migrations_directory()))
            command.upgrade(options, "0002")
            old_schema = sa.MetaData()
            old_schema.reflect(connection)
            for table_name, row in (collection, *rows):
                connection.execute(old_schema.tables[table_name].insert(), row)
        with (
            closing(Database(database_url, tmp_path)) as database,
            database.begin_snapshot_read() as connection,
        ):
            return connection.scalars(sa.select(column).order_by(column.table.c.key)).all()

    return migrate


def test_migration_marks_only_unlabeled_classified_frames_expirable(migrate_rows):
    rows = [
        build_image(1, metadata=PREDICTION),
        build_image(2),
        build_image(3, metadata={"predicted": ["pit"], "note": "\0"}),
        build_image(4, metadata=PREDICTION, label="pit"),
        build_image(5, metadata=PREDICTION),
        build_region(1, 5, label="pit"),
    ]
    assert migrate_rows(rows, tables.images.c.is_expirable) == [True, False, False, False, False]


def test_migration_clears_inheritance_only_for_labels_set_by_users(migrate_rows):
    rows = [
        build_image(1, cut={"outlines": [{"label": "pit"}, {}]}),
        build_image(2, cut={"classes": {"1": "crack"}}),
        build_region(1, 1, label="pit"),
        build_region(2, 1),
        build_region(3, 2, label="crack", metadata={"mask_value": 1}),
        build_region(4, 2, label="2", metadata={"mask_value": 2}),
        build_region(5, 1, label="crack"),
    ]
    assert migrate_rows(rows, tables.regions.c.inherits_label) == [True, True, True, True, False]


def test_migration_binds_key_only_if_it_saved_searches_for_one_user(migrate_rows):
    users_by_key = {"one": ["ann", "ann", ""], "two": ["ann", "bob"], "none": []}
    rows = []
    for id, users in users_by_key.items():
        rows.append(
            ("api_keys", {"id": id, "hash": id, "owner": "o", "role": "read", "created": 1})
        )
        for user in users:
            actor = {"key": id, "user": user}
            rows.append(("audit", {"time": 1, "actor": actor, "action": "save-search"}))
    assert migrate_rows(rows, tables.api_keys.c.user) == ["ann", None, None]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (tables.pending_deletions.c.file_names, [["f/0/a"], []]),
        (tables.pending_deletions.c.prefixes, [[], ["g"]]),
        (tables.jobs.c.kind, ["recompute"]),
    ],
    ids=["file_names", "prefixes", "jobs"],
)
def test_migration_moves_open_purge_jobs_to_pending_deletions(migrate_rows, column, expected):
    job = {"kind": "purge", "state": "queued"} | dict.fromkeys(
        ("due", "done", "total", "created"), 1
    )
    rows = [
        ("jobs", job | {"params": {"files": ["f/0/a"]}}),
        ("jobs", job | {"params": {"folders": ["g"]}}),
        ("jobs", job | {"params": {"files": ["f/0/b"]}, "state": "cancelled"}),
        ("jobs", job | {"params": {}, "kind": "recompute", "collection_key": 1}),
    ]
    assert migrate_rows(rows, column) == expected
