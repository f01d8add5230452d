"""An inverted index of 64-bit keypoint codes, which needs no training.

A code's leading bits are its visual word. The word length grows with the index, so that posting
lists stay short and a search visits about as many codes in a million sheets as in a thousand.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import ONE, Array, GrowableArray, count_bits, kernel
from shapeseek.core.external_sort import sort_columns
from shapeseek.core.spill import is_spilling
from shapeseek.index.snapshot_format import StateDict, get_array

_MEAN_LIST_LENGTH = 24  # longer lists find more of the distorted codes, more slowly
MAX_LIST_LENGTH = 4000  # a more common word, such as hatching, is a stop word
MAX_HAMMING_DISTANCE = 13
MAX_MATCH_COUNT = 1_000_000
_MAX_MERGE_SIZE_RATIO = 4


class _Segment(NamedTuple):
    codes: Array  # sorted
    rows: Array
    keypoint_indexes: Array  # of each code within its row
    list_offsets: Array  # by word
    word_bits: int


def choose_word_bits(code_count: int) -> int:
    return min(max((code_count // _MEAN_LIST_LENGTH).bit_length() - 1, 1), 28)


def _get_words(codes: Array, word_bits: int) -> Array:
    return (codes >> np.uint64(64 - word_bits)).view(np.int64)


def _create_columns() -> list[GrowableArray]:
    """Return empty codes, rows and keypoint indexes."""
    return [GrowableArray(np.uint64), GrowableArray(np.int32), GrowableArray(np.uint16)]


def _extend_columns(columns: Sequence[GrowableArray], batches: Sequence[Array]) -> None:
    for column, batch in zip(columns, batches, strict=True):
        column.extend(batch)


def _build_segment_externally(unsorted_columns: Sequence[Array]) -> _Segment:
    """Sort the columns and find the lists one batch at a time, so that all can stay on disk."""
    word_bits = choose_word_bits(len(unsorted_columns[0]))
    codes, rows, keypoint_indexes = columns = _create_columns()
    list_offsets = GrowableArray(np.int64)
    for batches in sort_columns(unsorted_columns):
        words = _get_words(batches[0], word_bits)
        new_words = np.arange(len(list_offsets), words[-1] + 1)
        list_offsets.extend(len(codes) + words.searchsorted(new_words))
        _extend_columns(columns, batches)
    list_offsets.extend(np.full((1 << word_bits) + 1 - len(list_offsets), len(codes)))
    return _Segment(
        codes.values, rows.values, keypoint_indexes.values, list_offsets.values, word_bits
    )


class InvertedIndex:
    """Sorted segments that are merged when similar in size, so a code is moved log n times."""

    def __init__(self) -> None:
        self._segments: list[_Segment] = []
        self._mapped_segment_count = 0  # a snapshot's segment is never merged
        self._unsorted_columns = _create_columns()

    def state_dict(self) -> StateDict:
        """Merge all segments into one, and return its arrays."""
        for segment in self._segments:
            _extend_columns(self._unsorted_columns, segment[:3])
        if not len(self._unsorted_columns[0]):
            return {}
        segment = _build_segment_externally([column.values for column in self._unsorted_columns])
        self._segments = [segment]
        self._unsorted_columns = _create_columns()
        return {
            "codes": segment.codes,
            "rows": segment.rows,
            "keypoint_indexes": segment.keypoint_indexes,
            "list_offsets": segment.list_offsets,
        }

    def load_state_dict(self, state: StateDict) -> None:
        if not state:
            return
        codes = get_array(state, "codes")
        segment = _Segment(
            codes=codes,
            rows=get_array(state, "rows"),
            keypoint_indexes=get_array(state, "keypoint_indexes"),
            list_offsets=get_array(state, "list_offsets"),
            word_bits=choose_word_bits(len(codes)),
        )
        self._segments = [segment]
        self._mapped_segment_count = 1

    def add(self, codes: Array, rows: Array, keypoint_indexes: Array) -> None:
        """Within `spill_to_directory`, the codes become searchable only with `state_dict`."""
        columns = codes.astype(np.uint64), rows.astype(np.int32), keypoint_indexes.astype(np.uint16)
        if is_spilling():
            _extend_columns(self._unsorted_columns, columns)
        else:
            self._append_segment(columns)

    def _append_segment(self, columns: Sequence[Array]) -> None:
        """Append a segment, merging in the preceding ones that are not much larger."""
        while len(self._segments) > self._mapped_segment_count:
            if len(self._segments[-1].codes) > _MAX_MERGE_SIZE_RATIO * max(len(columns[0]), 1):
                break
            previous = self._segments.pop()
            columns = [np.concatenate(pair) for pair in zip(previous[:3], columns, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        codes, rows, keypoint_indexes = (column[order] for column in columns)
        word_bits = choose_word_bits(len(codes))
        words = _get_words(codes, word_bits)
        list_offsets = np.concatenate([[0], np.bincount(words, minlength=1 << word_bits).cumsum()])
        self._segments.append(_Segment(codes, rows, keypoint_indexes, list_offsets, word_bits))

    def search(self, codes: Array, allowed: Array) -> Array:
        """Return (n, 4) matches: index in `codes`, row, keypoint index and Hamming distance."""
        word_bits = choose_word_bits(sum(len(segment.codes) for segment in self._segments))
        matches = [
            _search_segment(codes, allowed, word_bits, *segment) for segment in self._segments
        ]
        return np.concatenate([np.empty((0, 4), np.int32), *matches])


@kernel
def _search_segment(
    query_codes: Array,
    allowed: Array,
    word_bits: int,
    codes: Array,
    rows: Array,
    keypoint_indexes: Array,
    list_offsets: Array,
    segment_word_bits: int,
) -> Array:
    """Scan each query code's posting list, and those whose word differs by one bit."""
    matches = np.empty((MAX_MATCH_COUNT, 4), np.int32)
    count = 0
    word_shift = 64 - word_bits
    for query_index, code in enumerate(query_codes):
        max_count = count + MAX_MATCH_COUNT // len(query_codes)
        for flipped_bit in range(-1, word_bits):
            variant = (
                code if flipped_bit < 0 else code ^ (ONE << np.uint64(word_shift + flipped_bit))
            )
            word = np.int64(variant >> np.uint64(64 - segment_word_bits))
            if list_offsets[word + 1] - list_offsets[word] > MAX_LIST_LENGTH:
                continue
            for i in range(np.uint64(list_offsets[word]), np.uint64(list_offsets[word + 1])):
                distance = count_bits(codes[i] ^ code)
                if distance > MAX_HAMMING_DISTANCE or (codes[i] ^ variant) >> np.uint64(word_shift):
                    continue
                if allowed[rows[i]] and count < max_count:
                    matches[count, 0] = query_index
                    matches[count, 1] = rows[i]
                    matches[count, 2] = keypoint_indexes[i]
                    matches[count, 3] = distance
                    count += 1
    return matches[:count].copy()
