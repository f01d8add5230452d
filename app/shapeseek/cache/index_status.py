"""What the snapshot policy knows of a collection's indexes."""

from typing import NamedTuple

from shapeseek.storage.repositories.collections import Collection


class IndexStatus(NamedTuple):
    snapshot_name: str | None  # of the snapshot that this process searches
    revision: int
    row_count: int  # of live rows
    snapshot_row_count: int
    changed_count: int  # since the snapshot
    has_deleted_rows: bool
    index_names: frozenset[str]  # of the indexes in use
    needs_rebuild: bool  # a part is corrupt, missing or on other shards than it should be

    def get_lag(self, collection: Collection) -> int:
        """Return the number of revisions that have yet to be applied."""
        return max(collection.revision - self.revision, 0)
