"""Field values as `tsvector` lexemes, so that one GIN index serves every kind of filter.

A lexeme for equality is a digest of field, key and value. One for prefixes and ranges is the
field's tag, the key's letter and a spelling of the value that sorts as the value does.
"""

import base64
import hashlib
import math
import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from shapeseek.core.words import split_words, strip_plural
from shapeseek.index.catalog.columns import fold_case
from shapeseek.index.catalog.interface import BUILT_IN_FIELDS
from shapeseek.index.catalog.text_search import FIELD_WEIGHTS
from shapeseek.index.catalog.value_keys import (
    LEVEL_KEYS,
    NUMBER_PARSERS,
    TEXT_PARSERS,
    NumberKey,
    TextKey,
)
from shapeseek.index.catalog.word_index import extract_words

TAG_LENGTH = 8
MAX_PREFIX_LENGTH = 100  # characters of a value's class levels that `under` can compare
LEXICAL_NAMES = {f"metadata.{field}": weight for field, weight in FIELD_WEIGHTS.items()}
_SORT_KEY_BYTES = 32  # of a class code's sort key, which has about 15
_DIGIT_BITS = 4


class ValueTerms(NamedTuple):
    terms: tuple[str, ...]
    keys: tuple[str, ...]  # the letters of the keys that the value has
    words: tuple[str, ...]  # in order
    lexical_terms: tuple[str, ...]


def _compute_digest(text: str, byte_count: int) -> str:
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=byte_count).digest()
    return base64.urlsafe_b64encode(digest).decode()


@lru_cache(maxsize=1024)
def get_tag(name: str) -> str:
    """Return `TAG_LENGTH` ASCII characters that identify a field."""
    return _compute_digest(name, 6)


def encode_equality(name: str, key: str, value: str) -> str:
    return _compute_digest(f"{get_tag(name)}{key}{value}", 9)


def encode_prefix(name: str, key: TextKey, value: str) -> str:
    """`key` is one of `LEVEL_KEYS`, whose values have only letters, digits, spaces and dashes."""
    return f"{get_tag(name)}{key}{value[:MAX_PREFIX_LENGTH].replace(' ', '_')}"


def encode_word(name: str, word: str) -> str:
    return f"{get_tag(name)}{word}"


def encode_lexical_word(name: str, word: str) -> str:
    return encode_equality(name, "l", word)


def _convert_number(number: float) -> int:
    """Return 64 bits that sort as `number` does."""
    [bits] = struct.unpack(">Q", struct.pack(">d", number + 0.0))  # adding 0 turns -0 into 0
    return int(bits ^ (2**64 - 1) if bits >> 63 else bits | 1 << 63)


def _convert_sort_key(sort_key: str) -> int:
    return int.from_bytes(sort_key.encode()[:_SORT_KEY_BYTES].ljust(_SORT_KEY_BYTES, b"\0"))


def list_number_prefixes(name: str, key: NumberKey, start: float, stop: float) -> list[str]:
    low = 0 if start == -math.inf else _convert_number(start)
    high = 2**64 if stop == math.inf else _convert_number(stop)
    return [f"{get_tag(name)}{key}{digits}" for digits in cover_range(low, high, 64)]


def list_code_prefixes(name: str, start: str, stop: str) -> list[str]:
    bounds = _convert_sort_key(start), _convert_sort_key(stop)
    digit_lists = cover_range(*bounds, 8 * _SORT_KEY_BYTES)
    return [f"{get_tag(name)}{TextKey.SORT_KEY}{digits}" for digits in digit_lists]


def cover_range(start: int, stop: int, bit_count: int) -> Iterator[str]:
    """Yield the fewest hexadecimal prefixes that cover `range(start, stop)` exactly.

    >>> list(cover_range(0x0E, 0x31, 8))
    ['0e', '0f', '1', '2', '30']
    """
    digit_count = bit_count // _DIGIT_BITS
    while start < stop:
        aligned_bits = (start & -start).bit_length() - 1 if start else bit_count
        free_digits = min(aligned_bits, (stop - start).bit_length() - 1) // _DIGIT_BITS
        yield f"{start:0{digit_count}x}"[: digit_count - free_digits]
        start += 1 << (_DIGIT_BITS * free_digits)


@lru_cache(maxsize=512)  # the regions of one document repeat its values
def encode_value(name: str, text: str) -> ValueTerms:
    terms: dict[str, str] = {}
    for text_key, parse_text in TEXT_PARSERS.items():
        is_compared = text_key is not TextKey.EXACT or name == "label"
        if not (value := is_compared and parse_text(text)):
            continue
        if text_key is TextKey.SORT_KEY:
            digits = f"{_convert_sort_key(value):0{2 * _SORT_KEY_BYTES}x}"
            terms[text_key] = f"{get_tag(name)}{text_key}{digits}"
        elif text_key in LEVEL_KEYS:
            terms[text_key] = encode_prefix(name, text_key, value)
        else:
            terms[text_key] = encode_equality(name, text_key, value)
    for number_key, parse_number in NUMBER_PARSERS.items():
        if not math.isnan(number := parse_number(text)):
            terms[number_key] = f"{get_tag(name)}{number_key}{_convert_number(number):016x}"
    words = [] if name in BUILT_IN_FIELDS else map(strip_plural, split_words(text))
    lexical_words = extract_words(text) if fold_case(name) in LEXICAL_NAMES else []
    return ValueTerms(
        tuple(terms.values()),
        tuple(map(str, terms)),
        tuple(encode_word(name, word) for word in words),
        tuple(encode_lexical_word(name, word) for word in lexical_words),
    )
