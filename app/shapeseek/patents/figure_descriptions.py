"""Figure labels, and the sentences that describe each figure."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

_PREFIX = r"(?:FIG(?:URE)?S?\s?[.,]?|REPRODUCTIONS?|[图図도])"
_LABEL = r"\d{1,3}(?:\.\d{1,2}(?!\d))?(?:\s?\([A-Z]\)|[A-Z](?![A-Z]))?"
_RANGE_WORD = r"-|\u2013|~|TO\b|THROUGH\b|至|到"
_LABELS = rf"{_LABEL}(?:\s*(?:{_RANGE_WORD}|,?\s*AND\b|[,&和、])\s*{_PREFIX}?\s*{_LABEL})*"
_VERB = (
    r"(?:IS|ARE|(?:[A-Z]+LY\s+)?(?:SHOW|ILLUSTRATE|DEPICT|REPRESENT|PRESENT|PROVIDE)S?)\b"
    r"|[:\u2013\u2014】是为은는]|示出了?|[表显]示|(?=AN?\s)|\.(?=\s+(?-i:[A-Z]))"
)
# A reference such as "as shown in FIG. 1 is" starts no description.
_START = re.compile(
    rf"(?:^|[;.:,。\]】\n]|(?=【)|\b0\d{{3}}\b) *(?:AND,?\s+)?"
    rf"(?P<caption>【?(?:{_PREFIX}\s*|(?=\d+\.\d))"
    rf"(?P<labels>{_LABELS})\s*(?:{_VERB}))",
    re.IGNORECASE,
)
_END = re.compile(
    r"[;。]|(?<!\bFIG)(?<!\bFIGS)(?<!\bFig)(?<!\bFigs)(?<!\b[a-z])\.(?=\s+[^\sa-z]|\s*$)"
)
_SOLE_FIGURE = re.compile(r"\bThe (?:sole |single )?(?i:FIGURE)(?= is\b)")
_MAX_DESCRIPTION_LENGTH = 500
_MAX_RANGE_LENGTH = 100  # a longer range of figures is a misreading


class Caption(NamedTuple):
    text: str
    labels: list[str]
    description: str


def normalize_figure_label(text: str) -> str | None:
    """Return the label without its prefix, or None if `text` is no label.

    >>> [normalize_figure_label(text) for text in ("FIG. 3", "Fig.02a", "図1(b)", "1.2", "Sheet 1")]
    ['3', '2A', '1B', '1.2', None]
    """
    text = unicodedata.normalize("NFKC", text).upper().strip(" .【】")
    match = re.fullmatch(rf"{_PREFIX}?\s*({_LABEL})", text)
    return re.sub(r"[\s()]|^0+(?=\d)", "", match[1]) if match else None


def split_captions(text: str) -> list[Caption]:
    """Find the clauses of `text` that describe figures. A newline may start one."""
    text = _SOLE_FIGURE.sub("FIG. 1", unicodedata.normalize("NFKC", text))
    captions = []
    starts = list(_START.finditer(text))
    for start, following in zip_longest(starts, starts[1:]):
        limit = following.start() if following else len(text)
        rest = text[start.end() : min(limit, start.end() + _MAX_DESCRIPTION_LENGTH)]
        rest = _END.split(rest, maxsplit=1)[0].rstrip(" \n,:")
        rest = re.sub(r"\[[\d\s]*$", "", rest)  # the next paragraph's number
        if description := " ".join(rest.split()):
            caption = " ".join((start["caption"] + rest).split())
            captions.append(Caption(caption, _expand_labels(start["labels"].upper()), description))
    return captions


def parse_figure_descriptions(captions: Iterable[str]) -> dict[str, str]:
    """Map each normalized label to its first description in a document's `captions`.

    >>> parse_figure_descriptions(["FIG. 3 is a left side view; and", "FIGS. 4A-4B show a lid."])
    {'3': 'a left side view', '4A': 'a lid', '4B': 'a lid'}
    """
    descriptions: dict[str, str] = {}
    for paragraph in captions:
        for caption in split_captions(paragraph):
            for label in caption.labels:
                descriptions.setdefault(label, caption.description)
    return descriptions


def _expand_labels(text: str) -> list[str]:
    labels: list[str] = []
    for range_word, printed in re.findall(rf"({_RANGE_WORD})?\s*{_PREFIX}?\s*({_LABEL})", text):
        label = normalize_figure_label(printed) or printed
        if range_word and labels:
            labels += _list_labels_between(labels[-1], label)
        labels.append(label)
    return labels


def _list_labels_between(first: str, last: str) -> list[str]:
    """The labels strictly between two that differ only in their last number or letter."""
    prefix = re.sub(r"(\d+|[A-Z])$", "", first)
    if not last.startswith(prefix):
        return []
    low, high = (label.removeprefix(prefix) for label in (first, last))
    if low.isdecimal() and high.isdecimal() and int(high) - int(low) <= _MAX_RANGE_LENGTH:
        return [f"{prefix}{number}" for number in range(int(low) + 1, int(high))]
    if low.isalpha() and high.isalpha():
        return [prefix + chr(code) for code in range(ord(low) + 1, ord(high))]
    return []
