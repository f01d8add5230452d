"""Lexical scores of titles and captions."""

from collections.abc import Sequence

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.index.catalog.columns import Column

# `captions` are a whole document's, so they say less about one region than its own `caption`.
FIELD_WEIGHTS = {"title": 1.0, "caption": 1.0, "captions": 0.7}
# Of the fraction of a value's words that match. Higher ranks long values further below short ones.
_LENGTH_EXPONENT = 0.25


def raise_lexical_scores(
    scores: Array,
    column: Column,
    field_weight: float,
    words: Sequence[str],
    frequencies: Sequence[int],
    value_count: int,
) -> None:
    """Raise each row's score to its best value's: the inverse document frequency of its `words`.

    `frequencies` counts the field's distinct values with each word, among `value_count`.
    """
    codes_by_word, word_counts = column.word_index.find_codes(column.texts, words)
    # An absent word counts as the rarest one, so matching only the others scores less.
    weights = np.log1p(max(value_count, 1) / np.maximum(frequencies, 1))
    value_scores = np.zeros(len(word_counts), np.float32)
    match_counts = np.zeros(len(word_counts), np.float32)
    for codes, weight in zip(codes_by_word, weights / weights.sum(), strict=True):
        value_scores[codes] += weight
        match_counts[codes] += 1
    matched = np.flatnonzero(match_counts)
    value_scores[matched] *= (match_counts[matched] / word_counts[matched]) ** _LENGTH_EXPONENT
    entries = np.flatnonzero((value_scores > 0)[column.codes.values])
    entry_scores = field_weight * value_scores[column.codes.values[entries]]
    np.maximum.at(scores, column.rows.values[entries], entry_scores)
