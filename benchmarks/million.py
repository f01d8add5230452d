"""Compare the IVF index with FAISS HNSW: `python -m benchmarks.million NAME [COUNT]`.

Each query runs on all indexes in turn, on one thread. Times are that thread's CPU time.
"""

import argparse
import mmap
import os
import tempfile
import time
from bisect import bisect_left
from collections.abc import Callable, Mapping
from functools import partial
from typing import IO

import faiss
import numpy as np
from numpy.typing import NDArray

from benchmarks.baselines import HNSW_LINK_COUNT, BuildCost, compute_exact_distances, load_hnsw
from benchmarks.vectors import VECTOR_SOURCES, Vectors, get_cache_directory, load_vectors
from shapeseek.core.arrays import GrowableArray
from shapeseek.core.spill import spill_to_directory
from shapeseek.index.factory import warm_up_indexes
from shapeseek.index.flat import FlatIndex
from shapeseek.index.snapshot_format import (
    StateDict,
    map_snapshot,
    write_snapshot,
)

type Rows = NDArray[np.intp]
type Search = Callable[[Vectors], Rows]

K = 10
TARGET_RECALL = 0.98
QUERY_COUNT = 500  # the last ones. Where there are 1,000, the defaults were tuned on the others
_FILTERED_QUERY_COUNT = 100
_REPEAT_COUNT = 3
_ADD_BATCH_SIZE = 1000
# Each index's parameter rises in steps of 9% until it reaches TARGET_RECALL.
_EFFORTS = [round(2 ** (step / 8), 2) for step in range(-24, 25)]
_EF_SEARCHES = [round(2 ** (step / 8)) for step in range(32, 97)]


class Workload:
    def __init__(self, name: str, count: int) -> None:
        self.name = name
        self.metric = VECTOR_SOURCES[name].metric
        self.vectors, queries = load_vectors(name, count)
        self.queries = queries[-QUERY_COUNT:]
        self.exact_distances = compute_exact_distances(self.vectors, self.queries, self.metric, K)

    def compute_recall(self, search: Search, exact_distances: Vectors | None = None) -> float:
        """A row that ties with the K-th exact neighbor counts, because some vectors are equal."""
        expected_distances = self.exact_distances if exact_distances is None else exact_distances
        order = 1 if self.metric == "l1" else 2
        hit_count = 0
        for query, expected in zip(self.queries, expected_distances, strict=False):
            rows = search(query)
            distances = np.linalg.norm(self.vectors[rows[rows >= 0]] - query, order, axis=1)
            hit_count += int(np.count_nonzero(distances <= expected[-1] * (1 + 1e-6)))
        return hit_count / expected_distances.size

    def find_parameter[T](self, values: list[T], create_search: Callable[[T], Search]) -> T:
        """Bisect for the first value that reaches TARGET_RECALL, or return the last one."""
        index = bisect_left(
            values,
            TARGET_RECALL,
            hi=len(values) - 1,
            key=lambda value: self.compute_recall(create_search(value)),
        )
        return values[index]

    def estimate_intrinsic_dimension(self) -> float:
        """Return Levina and Bickel's estimate at the median query."""
        distances = self.exact_distances + 1e-9
        return float(1 / np.median(np.log(distances[:, -1:] / distances[:, :-1]).mean(axis=1)))

    def create_ivf_search(
        self, state: StateDict, effort: float = 1, allowed: NDArray[np.bool_] | None = None
    ) -> Search:
        index = FlatIndex(self.vectors.shape[1], self.metric, effort)
        index.load_state_dict(state)
        row_mask = np.ones(len(self.vectors), bool) if allowed is None else allowed
        return lambda query: index.search(query, K, self.metric, row_mask)


def create_hnsw_search(index: faiss.IndexHNSW, ef_search: int) -> Search:
    def search(query: Vectors) -> Rows:
        index.hnsw.efSearch = ef_search
        return index.search(query[None], K)[1][0]

    return search


def measure_mean_ms(searches: Mapping[str, Search], queries: Vectors) -> dict[str, float]:
    """Interleave `searches`. Each is at another query, so that none warms another's CPU cache."""
    seconds = dict.fromkeys(searches, 0.0)
    step_count = _REPEAT_COUNT * len(queries)
    for step in range(step_count):
        for offset, (name, search) in enumerate(searches.items()):
            query = queries[(step + offset * len(queries) // len(searches)) % len(queries)]
            start_time = time.thread_time()
            search(query)
            seconds[name] += time.thread_time() - start_time
    return {name: 1000 * total / step_count for name, total in seconds.items()}


def build_snapshot(workload: Workload, file: IO[bytes]) -> float:
    """Index the vectors as a snapshot job does, write `file`, and return the CPU seconds."""
    warm_up_indexes()
    start_time = time.process_time()
    count, length = workload.vectors.shape
    with spill_to_directory(get_cache_directory()):
        index = FlatIndex(length, workload.metric)
        for start in range(0, count, _ADD_BATCH_SIZE):
            index.add(list(workload.vectors[start : start + _ADD_BATCH_SIZE]))
        write_snapshot(file, index.state_dict())
    return time.process_time() - start_time


def count_bytes(state: StateDict) -> int:
    sizes = (
        count_bytes(value) if isinstance(value, Mapping) else getattr(value, "values", value).nbytes
        for value in state.values()
    )
    return sum(sizes)


def compare_searches(workload: Workload, state: StateDict, hnsw: faiss.IndexHNSW) -> None:
    effort = workload.find_parameter(_EFFORTS, partial(workload.create_ivf_search, state))
    ef_search = workload.find_parameter(_EF_SEARCHES, partial(create_hnsw_search, hnsw))
    hnsw_name = f"FAISS HNSW{HNSW_LINK_COUNT}, efSearch {ef_search}"
    searches = {
        hnsw_name: create_hnsw_search(hnsw, ef_search),
        f"ShapeSeek, effort {effort}": workload.create_ivf_search(state, effort),
        "ShapeSeek, default effort": workload.create_ivf_search(state),
    }
    recalls = {name: workload.compute_recall(search) for name, search in searches.items()}
    times = measure_mean_ms(searches, workload.queries)
    for name, mean_ms in times.items():
        ratio = mean_ms / times[hnsw_name]
        print(f"  {name:30} recall {recalls[name]:.3f} {mean_ms:7.3f} ms {ratio:5.2f} x HNSW")


def measure_filters(workload: Workload, state: StateDict) -> None:
    queries = workload.queries[:_FILTERED_QUERY_COUNT]
    for fraction in (0.9, 0.3, 0.01, 0.0001):
        allowed = np.random.default_rng(0).random(len(workload.vectors)) < fraction
        if not allowed.any():
            continue
        search = workload.create_ivf_search(state, allowed=allowed)
        exact = compute_exact_distances(workload.vectors[allowed], queries, workload.metric, K)
        recall = workload.compute_recall(search, exact)
        short_count = sum(len(search(query)) < exact.shape[1] for query in queries)
        name = f"  a filter that passes {fraction:.2%}"
        mean_ms = measure_mean_ms({name: search}, queries)[name]
        print(f"  {name:30} recall {recall:.3f} {mean_ms:7.3f} ms, {short_count} short results")


def measure_evicted(workload: Workload, state: StateDict, file: IO[bytes]) -> None:
    """Before each search, drop the full vectors, which are first in `file`, from the page cache."""
    vectors = state["vectors"]
    assert isinstance(vectors, GrowableArray)
    mapping: object = vectors.values
    while isinstance(mapping, np.ndarray):
        mapping = mapping.base
    assert isinstance(mapping, mmap.mmap)
    size = workload.vectors.nbytes // mmap.PAGESIZE * mmap.PAGESIZE
    search = workload.create_ivf_search(state)
    queries = workload.queries[:_FILTERED_QUERY_COUNT]
    os.fsync(file.fileno())
    seconds = []
    for query in queries:
        mapping.madvise(mmap.MADV_DONTNEED, 0, size)
        os.posix_fadvise(file.fileno(), 0, size, os.POSIX_FADV_DONTNEED)
        start_time = time.perf_counter()
        search(query)
        seconds.append(time.perf_counter() - start_time)
    print(
        f"    full vectors only on disk: median wall-clock time {1000 * np.median(seconds):.2f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.million", description=__doc__)
    parser.add_argument("name", choices=VECTOR_SOURCES)
    parser.add_argument("count", type=int, nargs="?", default=1_000_000)
    arguments = parser.parse_args()
    faiss.omp_set_num_threads(1)
    workload = Workload(arguments.name, arguments.count)
    dimension = workload.estimate_intrinsic_dimension()
    print(f"{arguments.count:,} {arguments.name} vectors, intrinsic dimension {dimension:.0f}")
    with tempfile.TemporaryFile(dir=get_cache_directory()) as file:
        cpu_seconds = build_snapshot(workload, file)
        state = map_snapshot(file)
        # A search reads few of the full vectors, so they need not be in memory.
        ivf_cost = BuildCost(cpu_seconds, count_bytes(state) - workload.vectors.nbytes)
        hnsw, hnsw_cost = load_hnsw(arguments.name, workload.vectors, workload.metric)
        compare_searches(workload, state, hnsw)
        measure_filters(workload, state)
        measure_evicted(workload, state, file)
    for name, cost in (("ShapeSeek", ivf_cost), ("HNSW", hnsw_cost)):
        size = cost.memory_bytes / arguments.count
        print(f"  {name}: built in {cost.cpu_seconds:.1f} CPU s, needs {size:.0f} B per vector")


if __name__ == "__main__":
    main()
