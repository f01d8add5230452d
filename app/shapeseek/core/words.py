"""The words of a text, for full-text search. Changing them requires reindexing in a migration."""

import hashlib
import re
import unicodedata
from typing import NamedTuple

MAX_PHRASE_WORDS = 50
_MAX_WORD_LENGTH = 100  # once encoded, this is within PostgreSQL's limit of 2,046 bytes
# Kana, Han and Hangul have no reliable word delimiter, so each character counts as a word.
_SYLLABLES = r"\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
_WORD_PATTERN = re.compile(rf"[{_SYLLABLES}]|[^\W_{_SYLLABLES}]+")
_ACCENT_PATTERN = re.compile(r"[\u0300-\u036f]")
_PLURAL_PATTERN = re.compile(r"(?<=ss|sh|ch|.x)es$|(?<=..[^su])s$")
_IRREGULAR_SINGULARS = {
    "apparatuses": "apparatus",
    "buses": "bus",
    "gases": "gas",
    "halves": "half",
    "hoodies": "hoodie",
    "knives": "knife",
    "leaves": "leaf",
    "lens": "lens",
    "lenses": "lens",
    "scarves": "scarf",
    "shelves": "shelf",
}


class Phrase(NamedTuple):
    """Consecutive words. With `is_prefix`, the last one is only the start of a word."""

    words: tuple[str, ...]
    is_prefix: bool = False


def split_words(text: str) -> list[str]:
    """Return the words of `text` in order, without case and accents.

    >>> split_words("Café-table, FIG. 3A: 外壳")
    ['cafe', 'table', 'fig', '3a', '外', '壳']
    """
    decomposed = _ACCENT_PATTERN.sub("", unicodedata.normalize("NFKD", text).casefold())
    words = _WORD_PATTERN.findall(unicodedata.normalize("NFC", decomposed))
    return [word[:_MAX_WORD_LENGTH] for word in words]


def strip_plural(word: str) -> str:
    """Return the singular of a lowercase English noun.

    >>> list(map(strip_plural, ["boxes", "batteries", "lenses", "glass"]))
    ['box', 'battery', 'lens', 'glass']
    """
    if not word.endswith("s"):
        return word
    if word in _IRREGULAR_SINGULARS:
        return _IRREGULAR_SINGULARS[word]
    if word.endswith("ies") and len(word) > 4:
        return word.removesuffix("ies") + "y"
    return _PLURAL_PATTERN.sub("", word)


def compute_text_digest(text: str) -> int:
    """A signed 64-bit hash, which identifies a value in both the database and a region table."""
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
