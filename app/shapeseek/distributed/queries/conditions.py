"""Boolean SQL conditions on the filter columns of an index table."""

from collections.abc import Iterable, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.distributed.coordinator import quote_literal
from shapeseek.distributed.tables.row_writer import format_keys

_MAX_QUERY_TERM_COUNT = 500  # of one `tsquery`, which PostgreSQL evaluates recursively
_MAX_LISTED_KEY_COUNT = 5000  # more are sent as ranges, which are shorter but use no index


class Condition(NamedTuple):
    """It carries its own negation, so that a negation can use an index wherever one applies."""

    sql: str
    negated_sql: str

    def negate(self) -> Condition:
        return Condition(self.negated_sql, self.sql)

    def intersect(self, other: Condition) -> Condition:
        if FALSE in (self, other) or self.sql == other.negated_sql:
            return FALSE
        if self in (TRUE, other):
            return other
        if other == TRUE:
            return self
        return Condition(
            f"({self.sql} AND {other.sql})", f"({self.negated_sql} OR {other.negated_sql})"
        )

    def unite(self, other: Condition) -> Condition:
        return self.negate().intersect(other.negate()).negate()


TRUE = Condition("true", "false")
FALSE = TRUE.negate()


def create_condition(sql: str) -> Condition:
    return Condition(sql, f"NOT ({sql})")


def unite_conditions(conditions: Iterable[Condition]) -> Condition:
    union = FALSE
    for condition in conditions:
        union = union.unite(condition)
    return union


def match_keys(column: str, keys: Sequence[int] | Array) -> Condition:
    sorted_keys = np.unique(np.asarray(keys, np.int64))
    if not len(sorted_keys):
        return FALSE
    is_start = np.diff(sorted_keys, prepend=sorted_keys[0] - 2) != 1
    if len(sorted_keys) <= max(_MAX_LISTED_KEY_COUNT, 4 * int(np.count_nonzero(is_start))):
        sql = f"{column} = ANY ({format_keys(sorted_keys.tolist())})"
        return create_condition(sql)
    firsts = sorted_keys[is_start].tolist()
    lasts = sorted_keys[np.roll(is_start, -1)].tolist()
    ranges = ",".join(f"[{first},{last}]" for first, last in zip(firsts, lasts, strict=True))
    return create_condition(f"{column} <@ '{{{ranges}}}'::int8multirange")


def match_field_sets(included: set[int], all_sets: set[int]) -> Condition:
    """Rows are indexed by their set of fields, so those that lack a field are found as cheaply."""
    if not included or included >= all_sets:
        return TRUE if included else FALSE
    return Condition(
        f"field_set = ANY ({format_keys(sorted(included))})",
        f"field_set = ANY ({format_keys(sorted(all_sets - included))})",
    )


def match_lexemes(
    column: str, lexemes: Iterable[str], *, is_prefix: bool = False, has_extra_terms: bool = False
) -> Condition:
    """Match any of `lexemes`, which hold no quotation mark or backslash."""
    conditions = []
    for batch in batched(dict.fromkeys(lexemes), _MAX_QUERY_TERM_COUNT):
        text = "|".join(f"'{lexeme}'{':*' if is_prefix else ''}" for lexeme in batch)
        query = f"{quote_literal(text)}::tsquery"
        conditions.append(create_condition(f"{column} @@ {query}"))
        if has_extra_terms:
            sql = f"(extra_terms IS NOT NULL AND {query} @@ ANY (extra_terms))"
            conditions.append(create_condition(sql))
    return unite_conditions(conditions)
