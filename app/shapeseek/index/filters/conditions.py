"""One field's condition in a filter, in terms of the keys of its values."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shapeseek.core.errors import InvalidInputError
from shapeseek.index.catalog.columns import (
    SECONDS_PER_DAY,
    fold_case,
    normalize_value,
    parse_number,
    parse_timestamp,
)
from shapeseek.index.catalog.interface import Catalog, Field, RowMask
from shapeseek.index.catalog.value_keys import LEVEL_KEYS, NumberKey, TextKey
from shapeseek.patents import classification_codes

RANGE_OPERATORS = ("gt", "gte", "lt", "lte")
OPERATORS = ("eq", "ne", "in", *RANGE_OPERATORS, "missing", "under", "words")
_EXAMPLE = '{"label": "crack", "date": {"lt": "2020-01-31"}, "class": {"under": "D2"}}'
_SUCCESSOR_SUFFIX = "\x01"  # no sort key lies between one and itself with this suffix


class RangeMatch(NamedTuple):
    matching: RowMask
    comparable: RowMask


class _Bound(NamedTuple):
    """The keys from `start` up to, but without, `stop` equal an operator's operand."""

    name: str
    operand: object
    key: NumberKey | None  # None for a class code
    start: float | str
    stop: float | str


def make_filter_error(message: str) -> InvalidInputError:
    return InvalidInputError(
        "invalid-filter", f"Filter: {message}.", f"Example of a filter: {_EXAMPLE}."
    )


def list_operands(name: str, operand: object) -> list[str]:
    operands = operand if isinstance(operand, list) else [operand]
    if not all(isinstance(value, str | int | float) for value in operands):
        raise make_filter_error(f"`{name}` takes text, numbers, true or false, not {operand!r:.60}")
    return list(map(normalize_value, operands))


def match_texts(field: Field, texts: Sequence[str]) -> RowMask:
    """Return the rows with one of `texts`, ignoring case."""
    return field.match_values(TextKey.FOLDED, list(map(fold_case, texts)))


def match_codes(field: Field, codes: Sequence[str]) -> RowMask:
    """Return the rows with one of `codes`, in any spelling."""
    groups = filter(classification_codes.parse_group, codes)
    levels = list(map(classification_codes.split_levels, groups))
    matching = match_texts(field, codes) | field.match_values(TextKey.CLASS_CODE, codes)
    for key in LEVEL_KEYS if levels else ():
        matching = matching | field.match_values(key, levels)
    return matching


def list_scheme_keys(code: str) -> Sequence[TextKey]:
    """Return the keys of the stored values that can be in the scheme of `code`."""
    if not classification_codes.is_international(code):
        return [TextKey.OTHER_LEVELS]
    if classification_codes.is_only_international(code):
        return [TextKey.INTERNATIONAL_LEVELS]
    return LEVEL_KEYS


def match_descendants(catalog: Catalog, field: Field, codes: Sequence[str]) -> RowMask:
    """Return the rows with one of the classes `codes`, or a descendant."""
    prefixes = {
        key: [
            classification_codes.split_levels(code)
            for code in codes
            if key in list_scheme_keys(code)
        ]
        for key in LEVEL_KEYS
    }
    return catalog.combine_masks(
        field.match_prefixes(key, key_prefixes)
        for key, key_prefixes in prefixes.items()
        if key_prefixes
    )


def check_subgroup(catalog: Catalog, field: Field, field_name: str, code: str) -> None:
    """Refuse a CPC or IPC subgroup if a stored code may be its child.

    The parent of a subgroup is given by its indentation in the scheme, not by its digits:
    H02J 7/04 is under 7/02, and A61B 5/03 is not under 5/02. A child always sorts after its
    parent within the main group, so the offered range misses none.
    """
    group = classification_codes.parse_group(code)
    if not group or not int(group[2]):
        return
    subclass, main_group, _ = group
    end = f"{subclass} {main_group + 1}/00"
    start_key = classification_codes.get_sort_key(code) + _SUCCESSOR_SUFFIX
    later_codes = field.match_code_range(start_key, classification_codes.get_sort_key(end))
    if (later_codes & catalog.live_mask).any():
        raise InvalidInputError(
            "invalid-filter",
            f"Filter: `under` cannot tell which subgroups are below {code!r}, "
            "because CPC and IPC subgroup numbers do not encode their hierarchy.",
            f"Use the range {json.dumps({field_name: {'gte': code, 'lt': end}})}, which contains "
            "all of them. To narrow it, set `lt` to the next subgroup with as many dots or fewer "
            f"in the scheme. `under` also accepts the main group, {subclass} {main_group}/00.",
        )


def match_range(
    catalog: Catalog, field: Field, operands: Mapping[str, object], *, are_codes: bool
) -> RangeMatch:
    """In a list, one and the same value must meet every bound in `operands`."""
    bounds = [_parse_bound(name, operand, are_codes) for name, operand in operands.items()]
    if len({bound.key or str(bound.start)[0] for bound in bounds}) > 1:
        first, *others = (_match_bounds(catalog, field, [bound]) for bound in bounds)
        for other in others:
            first = RangeMatch(first.matching & other.matching, first.comparable & other.comparable)
        return first
    return _match_bounds(catalog, field, bounds)


def _match_bounds(catalog: Catalog, field: Field, bounds: Sequence[_Bound]) -> RangeMatch:
    """All of `bounds` have the same key and, if they are class codes, the same scheme."""
    comparable = _match_comparable(catalog, field, bounds[0])
    starts = [
        bound.stop if bound.name == "gt" else bound.start
        for bound in bounds
        if bound.name.startswith("g")
    ]
    stops = [
        bound.stop if bound.name == "lte" else bound.start
        for bound in bounds
        if bound.name.startswith("l")
    ]
    if key := bounds[0].key:
        start = max(map(float, starts), default=-math.inf)
        stop = min(map(float, stops), default=math.inf)
        return RangeMatch(field.match_number_range(key, start, stop), comparable)
    scheme = str(bounds[0].start)[0]
    start_key = max(map(str, starts), default=scheme)
    stop_key = min(map(str, stops), default=chr(ord(scheme) + 1))
    return RangeMatch(field.match_code_range(start_key, stop_key), comparable)


def _parse_bound(name: str, operand: object, are_codes: bool) -> _Bound:
    text = normalize_value(operand)
    # Eight digits in quotes that make a date are one; without quotes they are a number.
    if isinstance(operand, str) and not math.isnan(timestamp := parse_timestamp(text)):
        is_whole_day = len(text) <= len("2021-12-28")
        stop = timestamp + SECONDS_PER_DAY if is_whole_day else math.nextafter(timestamp, math.inf)
        return _Bound(name, operand, NumberKey.TIMESTAMP, timestamp, stop)
    if not math.isnan(number := parse_number(text)):
        return _Bound(name, operand, NumberKey.NUMBER, number, math.nextafter(number, math.inf))
    sort_key = classification_codes.get_sort_key(text)
    # Outside a class field, 12-05 is more likely a mistyped date than a US subclass.
    if not sort_key or not (are_codes or classification_codes.parse_group(text)):
        raise make_filter_error(
            f"`{name}` takes a number, a date such as 2021-12-28 or a class code such as "
            f"A61B 5/02, not {operand!r}"
        )
    return _Bound(name, operand, None, sort_key, sort_key + _SUCCESSOR_SUFFIX)


def _match_comparable(catalog: Catalog, field: Field, bound: _Bound) -> RowMask:
    if bound.key is None:
        return field.match_prefixes(TextKey.SORT_KEY, [str(bound.start)[0]])
    comparable = field.match_present(bound.key)
    if not (comparable & catalog.live_mask).any():
        populated = field.match_present() & catalog.live_mask
        for texts in field.list_texts(catalog.list_rows(populated, limit=1)):
            kind = "numbers" if bound.key is NumberKey.NUMBER else "dates such as 2021-12-28"
            message = f"{bound.operand!r} cannot be compared with {texts[0]!r}: store {kind}"
            raise make_filter_error(message)
    return comparable
