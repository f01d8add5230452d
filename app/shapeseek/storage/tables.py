"""The SQL schema. `key` is a primary key that is never reused; `id` is the user's identifier."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    true,
)

SCHEMA = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)
_KEY = BigInteger().with_variant(Integer, "sqlite")  # SQLite autoincrements only INTEGER


def _define_column(name: str, column_type: Any) -> Column[Any]:
    return Column(name, column_type, nullable=False)


def _define_parent_key(table: str, **options: Any) -> Column[Any]:
    """A foreign key to the parent row, whose deletion cascades to this row."""
    reference = ForeignKey(f"{table}s.key", ondelete="CASCADE")
    return Column(f"{table}_key", _KEY, reference, **{"nullable": False, **options})


def _define_table(name: str, *schema_items: Any) -> Table:
    key = Column("key", _KEY, primary_key=True)
    return Table(name, SCHEMA, key, *schema_items, sqlite_autoincrement=True)


collections = _define_table(
    "collections",
    Column("name", Text, nullable=False, unique=True),
    _define_column("folder", Text),  # the collection's prefix in the file store
    _define_column("profile", Text),
    _define_column("settings", JSON),
    _define_column("revision", BigInteger),  # of the latest change
    _define_column("model", JSON),  # a `ModelInfo`
    _define_column("created", Double),
)

models = Table(
    "models",
    SCHEMA,
    _define_parent_key("collection", primary_key=True),
    Column("version", BigInteger, primary_key=True),
    _define_column("data", LargeBinary),
)

# The vectors of deleted regions that a frozen model votes with.
retained_vectors = Table(
    "retained_vectors",
    SCHEMA,
    _define_parent_key("collection", primary_key=True),
    Column("region_key", _KEY, primary_key=True),
    Column("signature", Text, primary_key=True),
    _define_column("kind", Text),
    _define_column("data", LargeBinary),
)

anomaly_versions = Table(
    "anomaly_versions",
    SCHEMA,
    _define_parent_key("collection", primary_key=True),
    Column("version", BigInteger, primary_key=True),  # from the same counter as `models.version`
    _define_column("info", JSON),  # a `VersionInfo`
)

anomaly_weights = Table(
    "anomaly_weights",
    SCHEMA,
    _define_parent_key("collection", primary_key=True),
    Column("digest", Text, primary_key=True),
    _define_column("data", LargeBinary),
)

documents = _define_table(
    "documents",
    _define_parent_key("collection"),
    _define_column("id", Text),
    _define_column("metadata", JSON),
    Column("front_page", JSON(none_as_null=True)),  # a `FrontPageRecord`
    UniqueConstraint("collection_key", "id"),
)

images = _define_table(
    "images",
    _define_parent_key("collection"),
    _define_parent_key("document", nullable=True, index=True),
    _define_column("id", Text),
    Column("label", Text),
    _define_column("metadata", JSON),
    _define_column("content", Text),  # the hash of the file, the mask and `cut`
    _define_column("file", Text),
    Column("mask_file", Text),
    _define_column("media_type", Text),
    _define_column("bytes", BigInteger),
    _define_column("pages", Integer),
    _define_column("skipped", JSON),
    _define_column("cut", JSON),  # serialized `SegmentationOptions`
    _define_column("created", Double),
    # True only for a frame that `classify` stored and that no user has added or labeled since.
    Column("is_expirable", Boolean, nullable=False, server_default=false()),
    UniqueConstraint("collection_key", "id"),
    Index(None, "collection_key", "content"),
)

# A cache of the patch features of the pages that an anomaly model is trained on.
frame_features = Table(
    "frame_features",
    SCHEMA,
    _define_parent_key("image", primary_key=True),
    Column("page", Integer, primary_key=True),
    Column("collection_key", _KEY, nullable=False, index=True),
    _define_column("signature", Text),
    _define_column("data", LargeBinary),
)

regions = _define_table(
    "regions",
    _define_parent_key("image", index=True),
    Column("id", Text, nullable=False, index=True),
    _define_column("place", Integer),  # the index among the regions of its page
    _define_column("page", Integer),
    *(_define_column(side, Integer) for side in ("x", "y", "width", "height")),
    _define_column("kind", Text),
    _define_column("whole", Boolean),
    Column("outline", JSON(none_as_null=True)),  # the contour of a detected defect
    Column("label", Text),
    _define_column("metadata", JSON),
    # False once a user sets the region's own label, or removes a label that its image has.
    Column("inherits_label", Boolean, nullable=False, server_default=true()),
)

vectors = Table(
    "vectors",
    SCHEMA,
    _define_parent_key("region", primary_key=True),
    Column("signature", Text, primary_key=True),
    _define_column("data", LargeBinary),
)

# Each document's own patent numbers, and those that it cites.
document_numbers = Table(
    "document_numbers",
    SCHEMA,
    _define_parent_key("document", primary_key=True),
    Column("is_citation", Boolean, primary_key=True),
    Column("number", Text, primary_key=True),
    _define_column("collection_key", _KEY),
    Index("ix_document_numbers_lookup", "number", "collection_key"),
)

# The words of each text in the metadata of a document, an image or a region. Migration 0004 adds
# `full_text`, the database's own index of `terms`, which follows inserts and deletes.
texts = _define_table(
    "texts",
    _define_column("collection_key", _KEY),
    *(
        _define_parent_key(owner, nullable=True, index=True)
        for owner in ("document", "image", "region")
    ),
    _define_column("digest", BigInteger),  # of the whole text, which can span several rows
    _define_column("terms", Text),
)

# The model input of each neural vector that is still empty.
pending_embeddings = Table(
    "pending_embeddings",
    SCHEMA,
    Column("region_key", _KEY, primary_key=True),
    Column("signature", Text, primary_key=True),
    _define_column("collection_key", _KEY),
    Column("is_failed", Boolean, nullable=False, server_default=false()),
    _define_column("data", LargeBinary),
    ForeignKeyConstraint(
        ["region_key", "signature"], [vectors.c.region_key, vectors.c.signature], ondelete="CASCADE"
    ),
    Index("ix_pending_embeddings_queue", "collection_key", "signature", "is_failed", "region_key"),
)

# The change log: at this revision, this image was added, changed or deleted.
changes = Table(
    "changes",
    SCHEMA,
    _define_parent_key("collection", primary_key=True),
    Column("revision", BigInteger, primary_key=True),
    Column("image_key", BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)

jobs = _define_table(
    "jobs",
    _define_parent_key("collection", nullable=True, index=True),
    _define_column("kind", Text),
    _define_column("params", JSON),
    _define_column("state", Text),  # queued, running, done, failed or cancelled
    _define_column(
        "due", Double
    ),  # when it may be claimed; for a running job, the end of its lease
    Column("runner", Text),
    _define_column("done", BigInteger),
    _define_column("total", BigInteger),
    Column("result", JSON),
    Column("error", Text),
    _define_column("created", Double),
    Column("attempt_count", Integer, nullable=False, server_default="0"),
    Index(None, "state", "due"),
)

# Files and storage prefixes that no row references any more. See services/context/file_cleanup.py.
pending_deletions = _define_table(
    "pending_deletions",
    _define_column("file_names", JSON),
    _define_column("prefixes", JSON),
    _define_column("due", Double),  # when another process may take the deletion over
)

# The outcome for each file of an import.
reports = Table(
    "reports",
    SCHEMA,
    _define_parent_key("job", primary_key=True),
    Column("number", Integer, primary_key=True),
    _define_column("file", Text),
    _define_column("outcome", Text),
    Column("detail", Text),
)

leases = Table(
    "leases",
    SCHEMA,
    Column("name", Text, primary_key=True),
    _define_column("holder", Text),
    _define_column("expires", Double),  # by the database's clock
)

secrets = Table(
    "secrets", SCHEMA, Column("name", Text, primary_key=True), _define_column("value", Text)
)

# A saved search outlives its collection, so it holds the name and not the key.
searches = _define_table(
    "searches",
    Column("id", Text, nullable=False, unique=True),
    _define_column("owner", Text),
    _define_column("user", Text),
    _define_column("collection", Text),
    _define_column("title", Text),
    _define_column("record", JSON),
    _define_column("files", JSON),  # a list of names in the file store
    _define_column("bytes", BigInteger),  # of the files and the record
    _define_column("created", Double),
    Index(None, "owner", "user"),
)

api_keys = _define_table(
    "api_keys",
    Column("id", Text, nullable=False, unique=True),
    Column("hash", Text, nullable=False, unique=True),
    _define_column("owner", Text),
    _define_column("role", Text),
    Column("collections", JSON(none_as_null=True)),
    Column("rate", Double),  # requests per second
    _define_column("created", Double),
    Column("revoked", Double),
    Column("user", Text),  # the ShapeSeek-User that the key may name
    Column("user_policy", Text, nullable=False, server_default="first"),  # first, fixed or any
)

audit = _define_table(
    "audit",
    _define_column("time", Double),
    _define_column("actor", JSON),
    _define_column("action", Text),
    Column("collection", Text),
    Column("target", Text),
)
