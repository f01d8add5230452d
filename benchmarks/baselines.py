"""The FAISS indexes that the IVF index is compared with. What is slow to compute is cached."""

import json
import time
from typing import NamedTuple

import faiss
import numpy as np

from benchmarks.vectors import Vectors, get_cache_directory
from shapeseek.features.descriptor import Metric

HNSW_LINK_COUNT = 32
_FAISS_METRICS = {"l1": faiss.METRIC_L1, "l2": faiss.METRIC_L2}
_SCAN_BATCH_SIZE = 2000  # rows that stay in the CPU cache while all queries are compared with them


class BuildCost(NamedTuple):
    cpu_seconds: float
    memory_bytes: int


def load_hnsw(name: str, vectors: Vectors, metric: Metric) -> tuple[faiss.IndexHNSW, BuildCost]:
    """Return HNSW with the default efConstruction. Its file has the size of its arrays."""
    path = get_cache_directory() / f"{name}-{len(vectors)}.hnsw"
    cost_path = path.with_suffix(".json")
    if not cost_path.exists():
        start_time = time.process_time()
        built = faiss.IndexHNSWFlat(vectors.shape[1], HNSW_LINK_COUNT, _FAISS_METRICS[metric])
        built.add(vectors)
        cpu_seconds = time.process_time() - start_time
        faiss.write_index(built, str(path))
        del built
        cost_path.write_text(json.dumps(BuildCost(cpu_seconds, path.stat().st_size)))
    index = faiss.read_index(str(path))
    assert isinstance(index, faiss.IndexHNSW)
    return index, BuildCost(*json.loads(cost_path.read_text()))


def compute_exact_distances(vectors: Vectors, queries: Vectors, metric: Metric, k: int) -> Vectors:
    """Return each query's `k` smallest distances, ascending, by an exhaustive scan."""
    k = min(k, len(vectors))
    heap = faiss.ResultHeap(len(queries), k)
    for start in range(0, len(vectors), _SCAN_BATCH_SIZE):
        batch = vectors[start : start + _SCAN_BATCH_SIZE]
        distances, rows = faiss.knn(queries, batch, k, _FAISS_METRICS[metric])
        heap.add_result(distances, rows + start)
    heap.finalize()
    # FAISS's squared L2 distances come from dot products, which lose precision.
    differences = vectors[heap.I] - queries[:, None]
    exact: Vectors = np.sort(np.linalg.norm(differences, 1 if metric == "l1" else 2, axis=2))
    return exact
