"""A columnar table with the region, image, page and fields of each row of the indexes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from shapeseek.core.arrays import Array, GrowableArray
from shapeseek.core.words import Phrase
from shapeseek.index.catalog.columns import Column, flatten_field
from shapeseek.index.catalog.interface import BUILT_IN_FIELDS
from shapeseek.index.snapshot_format import (
    StateDict,
    get_array,
    get_growable_array,
    get_nested_state,
)


class IndexedRegion(Protocol):
    """The attributes of a stored region that the table reads."""

    @property
    def key(self) -> int: ...
    @property
    def id(self) -> str: ...
    @property
    def image_key(self) -> int: ...
    @property
    def image_id(self) -> str: ...
    @property
    def content_hash(self) -> str: ...
    @property
    def document(self) -> str | None: ...
    @property
    def page(self) -> int: ...
    @property
    def index_on_page(self) -> int: ...
    @property
    def box(self) -> Sequence[int]: ...
    @property
    def kind(self) -> str: ...
    @property
    def is_whole(self) -> bool: ...
    @property
    def label(self) -> str | None: ...
    @property
    def metadata(self) -> Mapping[str, object]: ...


class RegionTable:
    """The table is append-only. A changed image's rows are marked deleted and added again."""

    def __init__(self) -> None:
        self.region_keys = GrowableArray(np.int64)
        self.image_keys = GrowableArray(np.int64)
        self.boxes = GrowableArray(np.int32, 4)
        self.page_rows = GrowableArray(np.int64)  # a figure's sheet row; otherwise the row itself
        self.tie_break_keys = GrowableArray(np.int64, 2)
        self.is_whole = GrowableArray(bool)
        self.is_live = GrowableArray(bool)
        self.columns: dict[str, Column] = {name: Column() for name in BUILT_IN_FIELDS}
        self.deleted_count = 0
        # The database's full-text search, if the table is of a stored collection.
        self.find_text_digests: Callable[[Phrase], list[int]] | None = None
        self._max_image_key = -1
        self._rows_by_key: Array = np.empty(0, np.int64)  # a snapshot's rows, sorted by region key

    def __len__(self) -> int:
        return len(self.is_live)

    def state_dict(self) -> StateDict:
        self._rows_by_key = np.argsort(self.region_keys.values)
        return {
            "region_keys": self.region_keys,
            "image_keys": self.image_keys,
            "boxes": self.boxes,
            "page_rows": self.page_rows,
            "tie_break_keys": self.tie_break_keys,
            "is_whole": self.is_whole,
            "is_live": self.is_live,
            "rows_by_key": self._rows_by_key,
            "columns": {name: column.state_dict() for name, column in self.columns.items()},
        }

    def load_state_dict(self, state: StateDict) -> None:
        self.region_keys = get_growable_array(state, "region_keys", self.region_keys)
        self.image_keys = get_growable_array(state, "image_keys", self.image_keys)
        self.boxes = get_growable_array(state, "boxes", self.boxes)
        self.page_rows = get_growable_array(state, "page_rows", self.page_rows)
        self.tie_break_keys = get_growable_array(state, "tie_break_keys", self.tie_break_keys)
        self.is_whole = get_growable_array(state, "is_whole", self.is_whole)
        self.is_live = get_growable_array(state, "is_live", self.is_live)
        self._rows_by_key = get_array(state, "rows_by_key")
        column_states = get_nested_state(state, "columns")
        for name in column_states:
            column = self.columns.setdefault(name, Column())
            column.load_state_dict(get_nested_state(column_states, name))
        self._max_image_key = int(self.image_keys.values.max(initial=-1))

    def find_rows(self, keys: Array) -> Array:
        """Return the live row of each region key, or -1."""
        region_keys = self.region_keys.values
        sorted_count = len(self._rows_by_key)
        rows = sorted_count + np.flatnonzero(np.isin(region_keys[sorted_count:], keys))
        if sorted_count:
            positions = np.searchsorted(region_keys[:sorted_count], keys, sorter=self._rows_by_key)
            rows = np.concatenate([self._rows_by_key[positions.clip(max=sorted_count - 1)], rows])
        rows = rows[self.is_live.values[rows]]
        row_by_key = dict(zip(region_keys[rows].tolist(), rows.tolist(), strict=True))
        return np.array([row_by_key.get(key, -1) for key in keys.tolist()], np.int64)

    def matches_regions(self, rows: Array, regions: Sequence[IndexedRegion]) -> Array:
        """Return whether each row has its region's box and fields. Row -1 never does."""
        expected = RegionTable()
        expected.add(regions)
        expected_rows = np.arange(len(regions))
        matches = rows >= 0
        same_sides = self.boxes.values[rows[matches]] == expected.boxes.values[matches]
        matches[matches] = same_sides.all(axis=1)
        empty = Column()
        for name in self.columns.keys() | expected.columns.keys():
            texts = self.columns.get(name, empty).get_first_texts(rows)
            matches &= texts == expected.columns.get(name, empty).get_first_texts(expected_rows)
        return matches

    def add(self, regions: Sequence[IndexedRegion]) -> None:
        """Append `regions`, in which each sheet directly precedes its figures."""
        entries = defaultdict(list)
        for row, region in enumerate(regions, len(self)):
            for name, text in iterate_field_values(region):
                entries[name].append((row, text))
            self._max_image_key = max(self._max_image_key, region.image_key)
        for name, column_entries in entries.items():
            self.columns.setdefault(name, Column()).add(column_entries)
        self.region_keys.extend([region.key for region in regions])
        self.image_keys.extend([region.image_key for region in regions])
        self.tie_break_keys.extend([compute_tie_break_key(region) for region in regions])
        self.boxes.extend([region.box for region in regions])
        self.page_rows.extend(list(generate_page_rows(regions, len(self))))
        self.is_whole.extend([region.is_whole for region in regions])
        self.is_live.extend(np.ones(len(regions), bool))

    def mark_deleted(self, image_keys: Sequence[int]) -> None:
        if known_keys := [key for key in image_keys if key <= self._max_image_key]:
            row_mask = np.isin(self.image_keys.values, known_keys) & self.is_live.values
            self.is_live.values[row_mask] = False
            self.deleted_count += int(np.count_nonzero(row_mask))


def iterate_field_values(region: IndexedRegion) -> Iterator[tuple[str, str]]:
    """Yield the qualified name and the text of each built-in and metadata value."""
    values = region.image_id, region.document, region.label, region.page, region.kind
    for field, value in zip(BUILT_IN_FIELDS, values, strict=True):
        yield from flatten_field(field, value)
    yield from flatten_field("metadata", region.metadata)


def compute_tie_break_key(region: IndexedRegion) -> tuple[int, int]:
    """Return the content hash with the position in the file, and an id for identical files."""
    position = (region.page << 10) + region.index_on_page
    return (int(region.content_hash[:8], 16) << 30) + position, int(region.id[-15:], 16)


def generate_page_rows(regions: Sequence[IndexedRegion], first_row: int) -> Iterator[int]:
    previous_page = None
    page_row = first_row
    for row, region in enumerate(regions, first_row):
        page = region.image_key, region.page
        if region.kind != "figure" or region.is_whole or page != previous_page:
            previous_page = page
            page_row = row
        yield page_row
