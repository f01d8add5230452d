"""Indexes that are written to a snapshot and memory-mapped."""

import itertools
import mmap

import numpy as np
import pytest

from shapeseek.core.arrays import GrowableArray
from shapeseek.index import snapshot_format
from shapeseek.index.flat import FlatIndex
from shapeseek.index.inverted import InvertedIndex


def reload_from_snapshot(index, empty_index, directory):
    with (directory / "saved").open("w+b") as file:
        snapshot_format.write_snapshot(file, index.state_dict())
        empty_index.load_state_dict(snapshot_format.map_snapshot(file))
    return empty_index


def test_inverted_index_mapped_then_extended_finds_all_rows(tmp_path):
    codes = np.random.default_rng(2).integers(0, 2**64, 3000, np.uint64)
    rows = np.arange(3000) // 10
    index = InvertedIndex()
    for part in (slice(0, 2400), slice(2400, 2500)):
        index.add(codes[part], rows[part], rows[part])
    mapped = reload_from_snapshot(index, InvertedIndex(), tmp_path)
    mapped.add(codes[2500:], rows[2500:], rows[2500:])
    matches = mapped.search(codes[::100] ^ np.uint64(5), np.ones(300, bool))
    assert sorted(matches[:, 1]) == rows[::100].tolist()


def test_map_snapshot_modified_rows_leave_file_unchanged(tmp_path):
    numbers = GrowableArray(np.int64)
    numbers.extend(range(80))
    with (tmp_path / "saved").open("w+b") as file:
        snapshot_format.write_snapshot(file, {"numbers": numbers})
        changed = snapshot_format.map_snapshot(file)["numbers"]
        changed.extend([7])
        changed.values[0] = 9
        assert snapshot_format.map_snapshot(file)["numbers"].values.tolist() == list(range(80))


@pytest.mark.parametrize(
    ("fault_count", "expected"), [(1, [[2997, 2998, 2999], [0, 1, 2]]), (0, [])]
)
def test_prefetch_rows_advises_rows_only_after_major_fault(
    tmp_path, monkeypatch, fault_count, expected
):
    class RecordingMmap(mmap.mmap):
        def madvise(self, advice, start=0, length=0):
            super().madvise(advice, start, length)
            if advice == mmap.MADV_WILLNEED:
                prefetched.append(
                    np.frombuffer(self[start : start + length], np.int64)[-3:].tolist()
                )

    prefetched = []
    numbers = GrowableArray(np.int64, 3)
    numbers.extend(np.arange(3000).reshape(-1, 3))
    monkeypatch.setattr(mmap, "mmap", RecordingMmap)
    fault_counts = itertools.count(step=fault_count)
    monkeypatch.setattr(snapshot_format, "_count_major_faults", fault_counts.__next__)
    with (tmp_path / "saved").open("w+b") as file:
        snapshot_format.write_snapshot(file, {"before": np.arange(9), "numbers": numbers})
        for array in (numbers, snapshot_format.map_snapshot(file)["numbers"]):
            snapshot_format.prefetch_rows(array, np.array([999, 0]))
    assert prefetched == expected


def test_map_snapshot_file_larger_than_memory_succeeds(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot_format, "_compute_checksum", lambda file, end: file.seek(end) * 0)
    monkeypatch.setattr(snapshot_format, "_ALIGNMENT_BYTES", 1 << 40)  # a sparse file
    with (tmp_path / "saved").open("w+b") as file:
        snapshot_format.write_snapshot(file, {"numbers": np.arange(3)})
        assert snapshot_format.map_snapshot(file)["numbers"].tolist() == [0, 1, 2]
    (tmp_path / "saved").unlink()


def test_load_state_dict_other_vector_length_raises(tmp_path):
    with pytest.raises(ValueError, match="rows of 'vectors'"):
        reload_from_snapshot(FlatIndex(4), FlatIndex(5), tmp_path)


def test_load_state_dict_other_index_type_raises(tmp_path):
    with pytest.raises(ValueError, match="'vectors'"):
        reload_from_snapshot(InvertedIndex(), FlatIndex(5), tmp_path)


def test_map_snapshot_older_format_version_raises(tmp_path, monkeypatch):
    with (tmp_path / "saved").open("w+b") as file:
        with monkeypatch.context() as patch:
            patch.setattr(snapshot_format, "FORMAT_VERSION", 2)
            snapshot_format.write_snapshot(file, {"numbers": np.arange(3)})
        with pytest.raises(ValueError, match="format version 2"):
            snapshot_format.map_snapshot(file)
