"""What the database indexes of metadata: the words of each text, and patent numbers."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from shapeseek.core.words import MAX_PHRASE_WORDS, compute_text_digest, split_words, strip_plural
from shapeseek.patents.stored_numbers import parse_stored_number

_CHUNK_WORDS = 250  # PostgreSQL keeps 255 positions of a word in one row
_HEX_TO_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def encode_term(word: str) -> str:
    """Spell `word` in the letters a to z, escaping with `z`. A prefix remains a prefix.

    Both databases tokenize such a term identically in any locale, and it is never query syntax.

    >>> encode_term("lid"), encode_term("3a")
    ('lid', 'zjja')
    """
    return re.sub(
        r"[^a-y]", lambda match: "z" + match[0].encode().hex().translate(_HEX_TO_LETTERS), word
    )


def _iterate_texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _iterate_texts(child)


def build_text_rows(metadata: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the `digest` and `terms` of each text, in chunks that overlap by a whole phrase."""
    for text in dict.fromkeys(_iterate_texts(list(metadata.values()))):
        terms = [encode_term(strip_plural(word)) for word in split_words(text)]
        digest = compute_text_digest(text)
        for start in range(0, len(terms), _CHUNK_WORDS - MAX_PHRASE_WORDS):
            yield {"digest": digest, "terms": " ".join(terms[start : start + _CHUNK_WORDS])}


def build_number_rows(document_id: str, metadata: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the `number` and `is_citation` of a document's own and cited patent numbers."""
    values = {False: [document_id, metadata.get("number")], True: metadata.get("citations")}
    for is_citation, value in values.items():
        numbers = set(map(parse_stored_number, _iterate_texts(value))) - {""}
        for number in sorted(numbers):
            yield {"number": number, "is_citation": is_citation}
