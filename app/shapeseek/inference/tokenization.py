"""The tokenizer of a converted model.

Compiling SigLIP 2's BPE vocabulary of 256,000 tokens takes seconds and 300 MB. Every token that BPE
forms from a text is a substring of it, so a vocabulary of only those gives the same tokens.
Conversion therefore moves such a vocabulary into SQLite, and each text gets a tokenizer of its own.
"""

import shutil
import sqlite3
from collections import defaultdict
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from shapeseek.inference.model_source import TOKENIZER_FILE

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

_VOCABULARY_FILE = "vocabulary.db"
_SPACE_SYMBOL = "\N{LOWER ONE EIGHTH BLOCK}"
_SPACE_NORMALIZER = {"type": "Replace", "pattern": {"String": " "}, "content": _SPACE_SYMBOL}
# The library requires a token for every byte. Gemma has a tab, instead of the byte 9.
_BYTE_TOKENS = *(f"<0x{value:02X}>" for value in range(256)), "\t"
# For each string of a JSON array, the first token that does not sort before it.
_FIND_SUCCESSORS = """
    SELECT value, token, tokens.id, merges FROM json_each(?)
    CROSS JOIN tokens ON token = (SELECT min(token) FROM tokens WHERE token >= value)
"""
_CACHE_SIZE = 8  # texts. A query tokenizes its own twice


def _has_literal_tokens(config: dict[str, Any]) -> bool:
    """Whether it is SentencePiece's BPE, whose tokens are parts of the text apart from spaces."""
    model = config["model"]
    return (
        config.get("version") == "1.0"
        and model.get("type") == "BPE"
        and not (model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"))
        and config.get("normalizer") == _SPACE_NORMALIZER
        and (config.get("pre_tokenizer") is None or config["pre_tokenizer"]["type"] == "Split")
        and all(isinstance(merge, list) for merge in model["merges"])
    )


def convert_tokenizer(source: Path, target: Path) -> None:
    """Write the tokenizer in the directory `source` into the directory `target`."""
    config = orjson.loads((source / TOKENIZER_FILE).read_bytes())
    if not _has_literal_tokens(config):
        shutil.copyfile(source / TOKENIZER_FILE, target / TOKENIZER_FILE)
        return
    model = config["model"]
    vocabulary = model["vocab"]
    merges_by_token = defaultdict(list)
    for rank, (left, right) in enumerate(model["merges"]):
        merges_by_token[left + right].append((rank, left, right))
    rows = ((token, id, orjson.dumps(merges_by_token[token])) for token, id in vocabulary.items())
    with closing(sqlite3.connect(target / _VOCABULARY_FILE)) as connection, connection:
        connection.execute("CREATE TABLE tokens (token TEXT PRIMARY KEY, id, merges) WITHOUT ROWID")
        connection.executemany("INSERT INTO tokens VALUES (?, ?, ?)", sorted(rows))
    added_tokens = [token["content"] for token in config["added_tokens"]]
    kept_tokens = [*_BYTE_TOKENS, model.get("unk_token"), *added_tokens]
    model["vocab"] = {token: vocabulary[token] for token in kept_tokens if token in vocabulary}
    (target / TOKENIZER_FILE).write_bytes(orjson.dumps(config | {"model": model | {"merges": []}}))


class TokenizerSource:
    """Threads can share one."""

    def __init__(self, directory: Path) -> None:
        from tokenizers import Tokenizer

        self._vocabulary_path = directory / _VOCABULARY_FILE
        self._whole_tokenizer: CompiledTokenizer | None = None
        if self._vocabulary_path.exists():
            self._config = orjson.loads((directory / TOKENIZER_FILE).read_bytes())
        else:
            self._whole_tokenizer = Tokenizer.from_file(directory / TOKENIZER_FILE).compile()
        self._get_partial_tokenizer = lru_cache(_CACHE_SIZE)(self._build_partial_tokenizer)

    def get_tokenizer(self, text: str) -> CompiledTokenizer:
        """Return a tokenizer that is valid for `text`, but possibly for no other."""
        return self._whole_tokenizer or self._get_partial_tokenizer(text)

    def _build_partial_tokenizer(self, text: str) -> CompiledTokenizer:
        from tokenizers import Tokenizer

        normalized = text.replace(" ", _SPACE_SYMBOL)
        rows = self._find_tokens(normalized)
        merges = sorted(merge for _, _, packed in rows for merge in orjson.loads(packed))
        model = self._config["model"] | {
            "vocab": self._config["model"]["vocab"] | {token: id for token, id, _ in rows},
            "merges": [pair for _, *pair in merges],
        }
        added_tokens = [
            token
            for token in self._config["added_tokens"]
            if token["content"] in text or token["content"] in normalized
        ]
        config = self._config | {"model": model, "added_tokens": added_tokens}
        return Tokenizer.from_str(orjson.dumps(config).decode()).compile()

    def _find_tokens(self, text: str) -> list[tuple[str, int, bytes]]:
        """Return each token that `text` contains, with its id and the merges that form it."""
        tokens = []
        starts = list(range(len(text)))  # of the substrings that some token begins with
        length = 1
        uri = f"{self._vocabulary_path.resolve().as_uri()}?immutable=1"  # it may be read-only
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            while starts := [start for start in starts if start + length <= len(text)]:
                substrings = list({text[start : start + length] for start in starts})
                rows = connection.execute(_FIND_SUCCESSORS, [orjson.dumps(substrings).decode()])
                prefixes = set()
                for substring, token, id, merges in rows:
                    if token.startswith(substring):
                        prefixes.add(substring)
                    if token == substring:
                        tokens.append((token, id, merges))
                starts = [start for start in starts if text[start : start + length] in prefixes]
                length += 1
        return tokens
