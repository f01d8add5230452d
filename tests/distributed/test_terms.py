"""Ranges as prefixes of lexemes, and sets of keys as ranges."""

import math

import pytest
from hypothesis import example, given, strategies

from shapeseek.distributed.queries import conditions
from shapeseek.distributed.tables import terms
from shapeseek.index.catalog.value_keys import NumberKey

NUMBERS = strategies.floats(allow_nan=False, allow_infinity=False)


@given(NUMBERS, NUMBERS | strategies.just(-math.inf), NUMBERS | strategies.just(math.inf))
@example(-0.0, 0.0, 1.0)
@example(1.0, 0.0, 1.0)
def test_number_prefixes_match_exactly_the_half_open_range(number, start, stop):
    prefixes = tuple(terms.list_number_prefixes("page", NumberKey.NUMBER, start, stop))
    lexemes = terms.encode_value("page", repr(number)).terms
    assert any(lexeme.startswith(prefixes) for lexeme in lexemes) == (start <= number < stop)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (range(1, 6001), "[1,6000]"),
        ([*range(1, 6001), 7000, 8000, 8001], "[1,6000],[7000,7000],[8000,8001]"),
    ],
)
def test_match_keys_with_long_runs_sends_ranges(keys, expected):
    sql = conditions.match_keys("region_key", list(keys)).sql
    assert sql == f"region_key <@ '{{{expected}}}'::int8multirange"
