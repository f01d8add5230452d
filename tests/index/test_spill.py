"""Building indexes in temporary files."""

import errno
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from shapeseek.core import external_sort, spill
from shapeseek.core.arrays import GrowableArray
from shapeseek.index.flat import FlatIndex
from shapeseek.index.inverted import InvertedIndex
from shapeseek.index.snapshot_format import write_snapshot


@pytest.fixture
def spilling(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "MIN_SPILL_BYTES", 1000)
    monkeypatch.setattr(spill, "BATCH_BYTES", 100_000)
    monkeypatch.setattr(external_sort, "RUN_BYTES", 400_000)
    with spill.spill_to_directory(tmp_path):
        yield


def count_resident_bytes(array):
    """Return the resident size of the mapping that starts at `array`."""
    entry = Path("/proc/self/smaps").read_text().partition(f"\n{array.ctypes.data:x}-")[2]
    return 1024 * int(entry.partition("Rss:")[2].split()[0])


def test_growable_array_spilled_keeps_rows_and_changes(spilling, tmp_path):
    array = GrowableArray(np.int32, 2)
    expected = np.arange(20_000).reshape(-1, 2)
    for batch in np.array_split(expected, 300):
        array.extend(batch.tolist())
        array.values[-1] *= -1
        batch[-1] *= -1
        spill.release_pages(array.values)
    assert array.values.tolist() == expected.tolist()
    assert not list(tmp_path.iterdir())


def test_write_snapshot_spilled_array_leaves_no_page_resident(spilling, tmp_path):
    array = GrowableArray(np.int64)
    array.extend(np.arange(1_000_000))
    with (tmp_path / "saved").open("w+b") as file:
        write_snapshot(file, {"array": array})
    assert count_resident_bytes(array.values) == 0


def test_spill_file_full_disk_raises_os_error():
    with Path("/dev/full").open("wb", buffering=0) as file, pytest.raises(OSError) as error:
        spill.SpillFile(file).write_rows(0, np.arange(3))
    assert error.value.errno == errno.ENOSPC


@pytest.mark.parametrize("key_count", [1, 3, 10**9])
@pytest.mark.parametrize("row_count", [1, 150_001])
def test_sort_columns_matches_stable_sort_in_small_batches(spilling, row_count, key_count):
    keys = np.random.default_rng(0).integers(key_count, size=row_count)
    batches = list(external_sort.sort_columns([keys, np.arange(row_count)]))
    order = np.concatenate([rows for _, rows in batches])
    np.testing.assert_array_equal(order, np.argsort(keys, kind="stable"))
    assert max(len(rows) for _, rows in batches) * 16 <= 2 * external_sort.RUN_BYTES


def build_inverted_index(batch_count):
    rng = np.random.default_rng(0)
    index = InvertedIndex()
    for row in range(batch_count):
        index.add(rng.integers(0, 2**64, 5000, np.uint64), np.full(5000, row), np.arange(5000))
    return index.state_dict()


def build_flat_index(batch_count):
    rng = np.random.default_rng(0)
    index = FlatIndex(300)
    for _ in range(batch_count):
        index.add(list(rng.random((500, 300), np.float32)))
    return index.state_dict()


def test_inverted_index_spilled_equals_index_in_memory(tmp_path, monkeypatch):
    expected = build_inverted_index(10)
    monkeypatch.setattr(external_sort, "RUN_BYTES", 100_000)
    with spill.spill_to_directory(tmp_path):
        np.testing.assert_equal(build_inverted_index(10), expected)


@pytest.mark.parametrize(
    ("build_index", "batch_bytes"), [(build_inverted_index, 70_000), (build_flat_index, 600_000)]
)
def test_index_spilled_allocations_grow_less_than_data(spilling, build_index, batch_bytes):
    def measure_peak_bytes(batch_count):
        tracemalloc.start()
        try:
            build_index(batch_count)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    build_index(20)  # loads the kernels
    growth = measure_peak_bytes(80) - measure_peak_bytes(20)
    assert growth < 0.5 * 60 * batch_bytes  # the training sample grows as a square root
