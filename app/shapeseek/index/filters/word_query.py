"""The operand of `words`: words, "phrases" and prefixes*, with and, or, not and parentheses."""

import re
from collections import deque
from typing import Literal, NamedTuple

from shapeseek.core.errors import InvalidInputError
from shapeseek.core.words import MAX_PHRASE_WORDS, Phrase, split_words, strip_plural

MAX_QUERY_TOKENS = 200  # also bounds the depth of the recursion
_QUOTES = '"“”„'
_TOKEN_PATTERN = re.compile(
    rf"[{_QUOTES}][^{_QUOTES}]*[{_QUOTES}]\*?|-(?=[\w({_QUOTES}])|[(){_QUOTES}]|[^\s(){_QUOTES}]+"
)
_SYNTAX_TOKENS = ("(", ")", "-", *_QUOTES)


class Junction(NamedTuple):
    operator: Literal["and", "or", "not"]
    operands: list[WordQuery]


type WordQuery = Phrase | Junction


def _make_syntax_error(reason: str) -> InvalidInputError:
    return InvalidInputError(
        "invalid-filter",
        f"Filter: `words` {reason}.",
        'Write it as: (housing or case) and "side view" not batter*. Quote "and", "or" and "not" '
        "to search for them.",
    )


def parse_word_query(text: str) -> WordQuery:
    """`not` binds most tightly, then `and`, which is implied between operands, then `or`."""
    # A detached dash is punctuation; one directly before an operand negates it.
    tokens = deque(
        token
        for token in _TOKEN_PATTERN.findall(re.sub(r"(?<!\S)-(?!\S)", " ", text))
        if token in _SYNTAX_TOKENS or split_words(token)
    )
    if len(tokens) > MAX_QUERY_TOKENS:
        raise _make_syntax_error(f"has more than {MAX_QUERY_TOKENS} words and operators")
    query = _parse_alternatives(tokens)
    if tokens:
        raise _make_syntax_error("has a `)` without its `(`")
    return query


def _consume_token(tokens: deque[str], *expected: str) -> bool:
    if tokens and tokens[0].casefold() in expected:
        tokens.popleft()
        return True
    return False


def _parse_alternatives(tokens: deque[str]) -> WordQuery:
    alternatives: list[WordQuery] = []
    while not alternatives or _consume_token(tokens, "or"):
        operands = [_parse_operand(tokens)]
        while tokens and tokens[0].casefold() not in ("or", ")"):
            _consume_token(tokens, "and")
            operands.append(_parse_operand(tokens))
        alternatives.append(Junction("and", operands))
    return Junction("or", alternatives)


def _parse_operand(tokens: deque[str]) -> WordQuery:
    if _consume_token(tokens, "not", "-"):
        return Junction("not", [_parse_operand(tokens)])
    if _consume_token(tokens, "("):
        query = _parse_alternatives(tokens)
        if not _consume_token(tokens, ")"):
            raise _make_syntax_error("has a `(` without its `)`")
        return query
    if not tokens:
        raise _make_syntax_error("ends where a word is expected")
    token = tokens.popleft()
    if token in _SYNTAX_TOKENS or token.casefold() in ("and", "or"):
        reason = "an unclosed quotation mark" if token in _QUOTES else f"no word before `{token}`"
        raise _make_syntax_error(f"has {reason}")
    return _parse_phrase(token)


def _parse_phrase(token: str) -> WordQuery:
    words = split_words(token)
    if len(words) > MAX_PHRASE_WORDS:
        raise _make_syntax_error(f"has a phrase of more than {MAX_PHRASE_WORDS} words")
    if re.search(r"\*\W*\w", token):
        raise _make_syntax_error("allows `*` only at the end of a word or phrase")
    phrase = Phrase(tuple(map(strip_plural, words)))
    if "*" not in token:
        return phrase
    # The index holds singulars, which `batteries*` and `batteri*` are not prefixes of.
    leading_words = phrase.words[:-1]
    singular = Phrase((*leading_words, re.sub(r"ie?$", "y", phrase.words[-1])))
    prefix = Phrase((*leading_words, words[-1]), is_prefix=True)
    return Junction("or", [prefix, singular])
