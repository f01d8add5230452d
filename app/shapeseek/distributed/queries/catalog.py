"""The catalog of a collection in PostgreSQL, for one search."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.distributed.queries.conditions import (
    FALSE,
    TRUE,
    Condition,
    create_condition,
    match_keys,
)
from shapeseek.distributed.queries.fields import DistributedField, FieldDirectory
from shapeseek.distributed.queries.lexical import LexicalScorer
from shapeseek.distributed.queries.reader import (
    AttributeValues,
    ConditionMask,
    RegionKeys,
    TableReader,
    as_condition_mask,
)
from shapeseek.distributed.tables.row_encoding import compute_code, decode_text
from shapeseek.distributed.tables.terms import TAG_LENGTH, get_tag
from shapeseek.index.catalog.facets import FACETS
from shapeseek.index.catalog.interface import (
    Catalog,
    FieldCounts,
    KeyKind,
    KeyPage,
    LexicalMatches,
    RowMask,
    SourceCounts,
)

_MAX_COUNTED_ROW_COUNT = 20_000  # of a warning, which must not slow its search much


class DistributedCatalog(Catalog):
    def __init__(self, reader: TableReader) -> None:
        self._reader = reader
        self._directory = FieldDirectory(reader)
        self.region_keys = RegionKeys()
        self.image_keys = AttributeValues(reader, "image_key")
        self.boxes = AttributeValues(reader, "box")
        self.page_rows = AttributeValues(reader, "page_key")
        self.tie_break_keys = AttributeValues(reader, "tie_break_key")
        self.live_mask = self._create_mask(TRUE)
        self.whole_mask = self._create_mask(create_condition("is_whole"))

    @cached_property
    def pending_mask(self) -> ConditionMask:
        """The rows whose embedding is pending. Usually there is none, which saves queries."""
        mask = self._create_mask(create_condition("is_pending"))
        return mask if mask.any() else self.fill_mask(False)

    def fill_mask(self, value: bool) -> ConditionMask:
        return self._create_mask(TRUE if value else FALSE)

    def match_rows(self, rows: Array) -> ConditionMask:
        return self.match_keys("region", rows)

    def match_keys(self, kind: KeyKind, keys: Sequence[int] | Array) -> ConditionMask:
        return self._create_mask(match_keys(f"{kind}_key", keys))

    def match_documents(self, ids: Sequence[str]) -> ConditionMask:
        return self._create_mask(match_keys("group_key", list(map(compute_code, ids))))

    def match_documents_of(self, rows: Array) -> ConditionMask:
        group_keys = self._reader.load_attributes(rows)["group_key"]
        return self._create_mask(match_keys("group_key", group_keys))

    def get_page_mask(self, allowed: RowMask) -> ConditionMask:
        return ConditionMask(self._reader, as_condition_mask(allowed).condition, "page_key")

    def list_page_rows(self, page_rows: Array, allowed: RowMask) -> Array:
        is_allowed = create_condition(as_condition_mask(allowed).get_unindexed_sql())
        rows = self.list_rows(
            self._create_mask(match_keys("page_key", page_rows).intersect(is_allowed))
        )
        return rows[self.argsort_rows(rows, self.page_rows[rows])]

    def list_rows(self, mask: RowMask, limit: int | None = None) -> Array:
        if (condition := as_condition_mask(mask).condition) == FALSE:
            return np.empty(0, np.int64)
        records = self._reader.fetch_from_catalog(
            "region_key, attributes", f"WHERE {condition.sql} LIMIT {limit or 'ALL'}"
        )
        return np.sort(self._reader.store_attributes(records))[:limit]

    def find_rows(self, region_keys: Array) -> Array:
        return self._reader.find_rows(region_keys)

    def count_rows(self, mask: RowMask, limit: int) -> int:
        return as_condition_mask(mask).count_rows(limit)

    def count_sources(self, mask: RowMask) -> SourceCounts:
        if (condition := as_condition_mask(mask).condition) == FALSE:
            return SourceCounts(0, 0, 0)
        [(document_count, image_count, region_count)] = self._reader.fetch_from_catalog(
            "group_key, is_whole",
            f"WHERE {condition.sql} LIMIT {_MAX_COUNTED_ROW_COUNT}",
            "SELECT count(DISTINCT group_key) FILTER (WHERE group_key >= 0), "
            "count(DISTINCT group_key) FILTER (WHERE group_key < 0), count(*) FROM found",
        )
        is_lower_bound = region_count >= _MAX_COUNTED_ROW_COUNT
        return SourceCounts(document_count, image_count, region_count, is_lower_bound)

    def list_keys(
        self, kind: KeyKind, mask: RowMask, after: int, offset: int, limit: int | None
    ) -> KeyPage:
        column = f"{kind}_key"
        where = f"WHERE {as_condition_mask(mask).condition.sql}"
        shard_limit = "ALL" if limit is None else min(offset + limit, 2**62)
        with self._reader.begin():
            # An image's rows are on one shard, so the shards' counts add up.
            counts = self._reader.fetch_from_catalog(f"count(DISTINCT {column})", where)
            [(keys,)] = self._reader.fetch_from_catalog(
                f"{column} AS key",
                f"{where} AND {column} > {after} GROUP BY 1 ORDER BY 1 LIMIT {shard_limit}",
                "SELECT array(SELECT key FROM found ORDER BY 1 "
                f"OFFSET {offset} LIMIT {limit or 'ALL'})",
            )
        return KeyPage(np.array(keys, np.int64), sum(count for (count,) in counts))

    def count_facets(self, mask: RowMask, limit: int | None) -> dict[str, dict[str, int]]:
        # The empty value counts all groups. A facet's marker sorts first, and takes one rank.
        max_rank = "" if limit is None else f"WHERE rank <= {limit + 1}"
        records = self._reader.fetch_from_catalog(
            "group_key, facets",
            f"WHERE {as_condition_mask(mask).condition.sql} GROUP BY 1, 2",
            "SELECT value, count FROM (SELECT value, count(DISTINCT group_key), row_number() OVER "
            "(PARTITION BY substr(value, 1, 1) ORDER BY count(DISTINCT group_key) DESC, value) "
            "AS rank FROM found, unnest(facets || ''::bytea) AS value GROUP BY 1) AS counts "
            + max_rank,
        )
        counts = dict[bytes, int](map(tuple, records))
        return {
            name: {
                decode_text(value[1:]): count
                for value, count in counts.items()
                if value[:1] == bytes([index])
            }
            | {"": counts.get(b"", 0) - counts.get(bytes([index]), 0)}
            for index, name in enumerate(FACETS)
        }

    def count_field_values(self, limit: int) -> list[FieldCounts]:
        records = self._reader.fetch_from_catalog(
            "region_key, field_values",
            "",
            f""", entries AS (
                SELECT region_key, substr(value, 1, {TAG_LENGTH}) AS tag, value
                FROM found, unnest(field_values) AS value
                WHERE substr(value, 1, {TAG_LENGTH}) <> '{get_tag("id")}'
            ), ranked AS (
                SELECT tag, value, count(*), count(*) OVER (PARTITION BY tag) AS distinct_count,
                    row_number() OVER (PARTITION BY tag ORDER BY count(*) DESC, value) AS rank
                FROM entries GROUP BY tag, value
            )
            SELECT tag, region_count, distinct_count, value, count FROM ranked JOIN (
                SELECT tag, count(DISTINCT region_key) AS region_count FROM entries GROUP BY tag
            ) AS fields USING (tag) WHERE rank <= {limit} ORDER BY rank""",
        )
        names = {get_tag(name).encode(): name for name in self._directory.load_names(None)}
        fields: dict[bytes, FieldCounts] = {}
        for tag, region_count, distinct_count, value, count in records:
            if name := names.get(tag):  # a shard commits a new field before the coordinator
                field = fields.setdefault(tag, FieldCounts(name, region_count, distinct_count, []))
                field.top_values.append((decode_text(value[TAG_LENGTH:]), count))
        return list(fields.values())

    def find_lexical_matches(self, text: str, allowed: RowMask) -> LexicalMatches:
        return LexicalScorer(self._directory, text).find_matches(
            as_condition_mask(allowed).condition
        )

    def create_field(self, name: str) -> DistributedField:
        return DistributedField(name, self._directory)

    def list_metadata_names(self, folded_name: str | None = None) -> list[str]:
        return self._directory.list_names(folded_name)

    def _create_mask(self, condition: Condition) -> ConditionMask:
        return ConditionMask(self._reader, condition)
