"""Job attempts, pending work, expiry, label inheritance, API key users, and anomaly models.

No table is rebuilt: on SQLite that would cascade deletes to its children.
"""

from collections import defaultdict
from itertools import batched
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

KEY_TYPE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
SQL_BATCH_SIZE = 5000
IMAGE_BATCH_SIZE = 200  # bounds memory: one `cut` can hold megabytes of outlines
# The metadata fields that `classify` wrote on every frame that it stored in format 0002.
PREDICTION_FIELDS = {"predicted", "confidence", "novel", "defect", "model"}

collections = sa.table("collections", sa.column("key"), sa.column("settings", sa.JSON()))
images = sa.table(
    "images",
    sa.column("key"),
    sa.column("label"),
    sa.column("metadata", sa.JSON()),
    sa.column("cut", sa.JSON()),
    sa.column("is_expirable", sa.Boolean()),
)
regions = sa.table(
    "regions",
    sa.column("key"),
    sa.column("image_key"),
    sa.column("label"),
    sa.column("metadata", sa.JSON()),
    sa.column("inherits_label", sa.Boolean()),
)
jobs = sa.table(
    "jobs", sa.column("kind"), sa.column("state"), sa.column("params", sa.JSON()), sa.column("due")
)
api_keys = sa.table("api_keys", sa.column("id"), sa.column("user"))
audit = sa.table("audit", sa.column("action"), sa.column("actor", sa.JSON()))


def upgrade() -> None:
    op.add_column(
        "jobs", sa.Column("attempt_count", sa.Integer(), nullable=False, server_default="0")
    )
    op.add_column(
        "images", sa.Column("is_expirable", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column(
        "regions",
        sa.Column("inherits_label", sa.Boolean(), nullable=False, server_default=sa.true()),
    )
    op.add_column("api_keys", sa.Column("user", sa.Text(), nullable=True))
    op.add_column(
        "api_keys", sa.Column("user_policy", sa.Text(), nullable=False, server_default="first")
    )
    mark_classified_frames()
    mark_manually_labeled_regions()
    bind_keys_to_users()
    move_purge_jobs()
    create_embedding_queue()
    request_new_embeddings()
    create_inspection_tables()


def create_child_table(name: str, parent: str, keys: list[str], *columns: sa.Column[Any]) -> None:
    """The primary key is the key of the `parent` row, whose deletion cascades, and `keys`."""
    parent_key = f"{parent}_key"
    op.create_table(
        name,
        sa.Column(parent_key, KEY_TYPE, nullable=False),
        *columns,
        sa.PrimaryKeyConstraint(parent_key, *keys, name=f"pk_{name}"),
        sa.ForeignKeyConstraint(
            [parent_key], [f"{parent}s.key"], name=f"fk_{name}_{parent_key}", ondelete="CASCADE"
        ),
    )


def create_inspection_tables() -> None:
    create_child_table(
        "retained_vectors",
        "collection",
        ["region_key", "signature"],
        sa.Column("region_key", KEY_TYPE, nullable=False),
        sa.Column("signature", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    create_child_table(
        "anomaly_versions",
        "collection",
        ["version"],
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("info", sa.JSON(), nullable=False),
    )
    create_child_table(
        "anomaly_weights",
        "collection",
        ["digest"],
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    create_child_table(
        "frame_features",
        "image",
        ["page"],
        sa.Column("page", sa.Integer(), nullable=False),
        sa.Column("collection_key", KEY_TYPE, nullable=False),
        sa.Column("signature", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.create_index("ix_frame_features_collection_key", "frame_features", ["collection_key"])


def create_embedding_queue() -> None:
    op.create_table(
        "pending_embeddings",
        sa.Column("region_key", KEY_TYPE, nullable=False),
        sa.Column("signature", sa.Text(), nullable=False),
        sa.Column("collection_key", KEY_TYPE, nullable=False),
        sa.Column("is_failed", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("region_key", "signature", name="pk_pending_embeddings"),
        sa.ForeignKeyConstraint(
            ["region_key", "signature"],
            ["vectors.region_key", "vectors.signature"],
            name="fk_pending_embeddings_region_key",
            ondelete="CASCADE",
        ),
    )
    columns = ["collection_key", "signature", "is_failed", "region_key"]
    op.create_index("ix_pending_embeddings_queue", "pending_embeddings", columns)


def request_new_embeddings() -> None:
    """Stop using the neural vectors of format 0002, and request those of an unresolved model.

    The service then selects the model, and its recompute deletes the old vectors.
    """
    connection = op.get_bind()
    for key, settings in connection.execute(sa.select(collections)).all():
        stored = settings.get("descriptors", [])
        target = settings.get("upcoming") or stored
        if not any(entry["name"] == "neural" for entry in (*stored, *target)):
            continue
        unresolved = {"name": "neural", "params": {}, "signature": ""}
        settings["descriptors"] = [entry for entry in stored if entry["name"] != "neural"]
        settings["upcoming"] = [
            unresolved if entry["name"] == "neural" else entry for entry in target
        ]
        update = collections.update().where(collections.c.key == key)
        connection.execute(update.values(settings=settings))


def move_purge_jobs() -> None:
    """Format 0002 stored the files to delete as jobs of kind `purge`."""
    pending_deletions = op.create_table(
        "pending_deletions",
        sa.Column("key", KEY_TYPE, nullable=False),
        sa.Column("file_names", sa.JSON(), nullable=False),
        sa.Column("prefixes", sa.JSON(), nullable=False),
        sa.Column("due", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_pending_deletions"),
        sqlite_autoincrement=True,
    )
    connection = op.get_bind()
    is_purge = jobs.c.kind == "purge"
    is_open = jobs.c.state.in_(("queued", "running"))
    rows = [
        {"file_names": params.get("files", []), "prefixes": params.get("folders", []), "due": due}
        for params, due in connection.execute(
            sa.select(jobs.c.params, jobs.c.due).where(is_purge, is_open)
        )
    ]
    if rows:
        connection.execute(pending_deletions.insert(), rows)
    connection.execute(jobs.delete().where(is_purge))


def mark_classified_frames() -> None:
    """Set `is_expirable` on the unlabeled images that `classify` stored."""
    has_labeled_region = sa.exists().where(
        regions.c.image_key == images.c.key, regions.c.label.is_not(None)
    )
    candidates = sa.select(images.c.key, images.c.metadata).where(
        images.c.label.is_(None),
        ~has_labeled_region,
        sa.cast(images.c.metadata, sa.Text()).like('%"predicted"%'),
    )
    connection = op.get_bind()
    rows = connection.execute(candidates)
    keys = [key for key, metadata in rows if metadata.keys() >= PREDICTION_FIELDS]
    for batch in batched(keys, SQL_BATCH_SIZE):
        connection.execute(images.update().where(images.c.key.in_(batch)).values(is_expirable=True))


def mark_manually_labeled_regions() -> None:
    """Clear `inherits_label` on the regions whose label is not from their image's annotation."""
    connection = op.get_bind()
    is_labeled = regions.c.label.is_not(None)
    image_keys = connection.scalars(sa.select(regions.c.image_key).where(is_labeled).distinct())
    for batch in batched(image_keys.all(), IMAGE_BATCH_SIZE):
        cuts = connection.execute(
            sa.select(images.c.key, images.c.cut).where(images.c.key.in_(batch))
        )
        annotation_labels = {
            key: {outline.get("label") for outline in cut.get("outlines", [])}
            | set(cut.get("classes", {}).values())
            for key, cut in cuts
        }
        rows = connection.execute(
            sa.select(regions).where(is_labeled, regions.c.image_key.in_(batch))
        )
        keys = [
            row.key
            for row in rows
            if row.label not in annotation_labels[row.image_key]
            and row.label != str(row.metadata.get("mask_value", ""))
        ]
        for key_batch in batched(keys, SQL_BATCH_SIZE):
            statement = regions.update().where(regions.c.key.in_(key_batch))
            connection.execute(statement.values(inherits_label=False))


def bind_keys_to_users() -> None:
    """A key that saved searches for exactly one user keeps access to that user's searches."""
    connection = op.get_bind()
    users_by_key = defaultdict(set)
    for actor in connection.scalars(
        sa.select(audit.c.actor).where(audit.c.action == "save-search")
    ):
        if actor.get("key") and actor.get("user"):
            users_by_key[actor["key"]].add(actor["user"])
    for key_id, users in users_by_key.items():
        if len(users) == 1:
            connection.execute(
                api_keys.update().where(api_keys.c.id == key_id).values(user=users.pop())
            )
