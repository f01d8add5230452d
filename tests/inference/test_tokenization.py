"""A tokenizer for one text gives the same tokens as the whole vocabulary."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from shapeseek.inference.tokenization import TokenizerSource, convert_tokenizer

SPACE = "\N{LOWER ONE EIGHTH BLOCK}"
# The order of the merges decides between the two ways to form "abc".
MERGES = [["b", "c"], ["a", "b"], ["ab", "c"], [SPACE, "a"], ["a", "bc"], ["c", SPACE], ["a", "a"]]


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    target = tmp_path_factory.mktemp("target")
    tokens = ["<unk>", "\n\n", *(f"<0x{value:02X}>" for value in range(256)), SPACE, *"abc\n"]
    tokens += dict.fromkeys(map("".join, MERGES))
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    config = {
        "version": "1.0",
        "added_tokens": [{"id": 1, "content": "\n\n", **flags}],
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": SPACE},
        "pre_tokenizer": None,
        "model": {
            "type": "BPE",
            "unk_token": "<unk>",
            "byte_fallback": True,
            "vocab": {token: id for id, token in enumerate(tokens)},
            "merges": MERGES,
        },
    }
    (source / "tokenizer.json").write_text(json.dumps(config))
    convert_tokenizer(source, target)
    return Tokenizer.from_file(source / "tokenizer.json").compile(), TokenizerSource(target)


@given(text=st.text('abc \n"é\0', max_size=12))
@example(text="abc abc\n\naa")
def test_partial_tokenizer_equals_whole_tokenizer(tokenizers, text):
    whole_tokenizer, source = tokenizers
    assert source.get_tokenizer(text).encode(text).ids == whole_tokenizer.encode(text).ids


def test_partial_tokenizer_lacks_tokens_of_other_texts(tokenizers):
    _, source = tokenizers
    assert source.get_tokenizer("ab").token_to_id("bc") is None
