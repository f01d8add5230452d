"""The fields of a collection's rows in PostgreSQL."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.core.words import Phrase
from shapeseek.distributed.coordinator import quote_literal
from shapeseek.distributed.queries.conditions import (
    FALSE,
    TRUE,
    Condition,
    create_condition,
    match_field_sets,
    match_lexemes,
)
from shapeseek.distributed.queries.reader import ConditionMask, TableReader
from shapeseek.distributed.tables import terms
from shapeseek.distributed.tables.row_encoding import compute_code, decode_text
from shapeseek.index.catalog.columns import fold_case
from shapeseek.index.catalog.interface import BUILT_IN_FIELDS
from shapeseek.index.catalog.value_keys import LEVEL_KEYS, NumberKey, TextKey, ValueKey
from shapeseek.index.filters.conditions import make_filter_error


class FieldDirectory:
    """The fields that the collection has or once had, and the values that a search has read."""

    def __init__(self, reader: TableReader) -> None:
        self.reader = reader
        self._names: dict[str | None, list[str]] = {}
        self._field_sets: dict[tuple[str, str], set[int]] = {}  # by name and key
        self._values: dict[str, dict[int, dict[str, list[str]]]] = defaultdict(dict)

    def list_names(self, folded_name: str | None) -> list[str]:
        """Return the metadata names that a row has now."""
        if folded_name not in self._names:
            self._names[folded_name] = sorted(
                name
                for name in self.load_names(folded_name)
                if name not in BUILT_IN_FIELDS
                if (present := self._get_presence(name, TextKey.FOLDED)) == TRUE
                or ConditionMask(self.reader, present).any()
            )
        return self._names[folded_name]

    def load_names(self, folded_name: str | None) -> set[str]:
        """Return the names that a row has ever had: all, or those that fold to `folded_name`."""
        condition = f"collection = {quote_literal(self.reader.catalog_table.collection)}"
        if folded_name is not None:
            condition += f" AND folded_tag = {quote_literal(terms.get_tag(folded_name))}"
        records = self.reader.fetch_rows(
            "SELECT name, value_key, array_agg(field_set) FROM shapeseek.field_sets "
            f"WHERE {condition} GROUP BY 1, 2"
        )
        self._field_sets |= {(decode_text(name), key): set(sets) for name, key, sets in records}
        return {decode_text(name) for name, *_ in records}

    def match_present(self, name: str, key: ValueKey) -> Condition:
        if (name, TextKey.FOLDED) not in self._field_sets:
            self.load_names(fold_case(name))
        return self._get_presence(name, key)

    def list_texts(self, name: str, rows: Array, column: str = "field_values") -> list[list[str]]:
        values = self._values[column]
        new_rows = list(set(rows.tolist()).difference(values))
        self.store_texts(column, [(row, []) for row in new_rows])  # in case they were deleted
        self.store_texts(
            column, self.reader.fetch_by_row(self.reader.catalog_table, column, new_rows)
        )
        tag = terms.get_tag(name)
        return [values[row].get(tag, []) for row in rows.tolist()]

    def store_texts(self, column: str, records: Iterable[tuple[int, list[bytes]]]) -> None:
        for row, tagged_values in records:
            texts_by_tag: dict[str, list[str]] = {}
            for text in map(decode_text, tagged_values):
                texts_by_tag.setdefault(text[: terms.TAG_LENGTH], []).append(
                    text[terms.TAG_LENGTH :]
                )
            self._values[column][row] = texts_by_tag

    @cached_property
    def _all_field_sets(self) -> set[int]:
        self.load_names("id")
        return self._field_sets.get(("id", TextKey.FOLDED), set())

    def _get_presence(self, name: str, key: ValueKey) -> Condition:
        field_sets = self._field_sets.get((name, key))
        return match_field_sets(field_sets, self._all_field_sets) if field_sets else FALSE


@dataclass(frozen=True)
class DistributedField:
    name: str
    directory: FieldDirectory = field(compare=False)

    def match_present(self, key: ValueKey = TextKey.FOLDED) -> ConditionMask:
        return ConditionMask(self.directory.reader, self.directory.match_present(self.name, key))

    def match_values(self, key: TextKey, values: Sequence[str]) -> ConditionMask:
        encode = terms.encode_prefix if key in LEVEL_KEYS else terms.encode_equality
        return self._match_terms(encode(self.name, key, value) for value in values if value)

    def match_prefixes(self, key: TextKey, prefixes: Sequence[str]) -> ConditionMask:
        if any(len(prefix) > terms.MAX_PREFIX_LENGTH for prefix in prefixes):
            raise make_filter_error(f"`under` takes at most {terms.MAX_PREFIX_LENGTH} characters")
        lexemes = (terms.encode_prefix(self.name, key, prefix) for prefix in prefixes)
        return self._match_terms(lexemes, is_prefix=True)

    def match_number_range(self, key: NumberKey, start: float, stop: float) -> ConditionMask:
        prefixes = terms.list_number_prefixes(self.name, key, start, stop)
        return self._match_terms(prefixes, is_prefix=True)

    def match_code_range(self, start: str, stop: str) -> ConditionMask:
        return self._match_terms(terms.list_code_prefixes(self.name, start, stop), is_prefix=True)

    def match_phrase(self, phrase: Phrase) -> ConditionMask:
        """The index finds the rows with every word, and `phrases` shows their order."""
        *words, last_word = (terms.encode_word(self.name, word) for word in phrase.words)
        condition = match_lexemes("words", [last_word], is_prefix=phrase.is_prefix)
        for word in words:
            condition = condition.intersect(match_lexemes("words", [word]))
        if words:
            text = quote_literal(f" {' '.join(words)} {last_word}{'' if phrase.is_prefix else ' '}")
            adjacent = create_condition(f"strpos(phrases, {text}) > 0")
            condition = condition.intersect(adjacent)
        return ConditionMask(self.directory.reader, condition)

    def list_texts(self, rows: Array) -> list[list[str]]:
        return self.directory.list_texts(self.name, rows)

    def get_first_codes(self, rows: Array) -> Array:
        if self.name == "document":
            group_keys = self.directory.reader.load_attributes(rows)["group_key"]
            return np.maximum(group_keys.astype(np.int64), -1)
        codes = [compute_code(texts[0]) if texts else -1 for texts in self.list_texts(rows)]
        return np.array(codes, np.int64)

    def _match_terms(self, lexemes: Iterable[str], *, is_prefix: bool = False) -> ConditionMask:
        reader = self.directory.reader
        has_extra_terms = reader.catalog_table.has_extra_terms
        condition = match_lexemes(
            "terms", lexemes, is_prefix=is_prefix, has_extra_terms=has_extra_terms
        )
        return ConditionMask(reader, condition)
