"""Retrieval and classification metrics, accumulated over queries."""

from collections import Counter
from typing import Any

import numpy as np

from shapeseek.core.arrays import Array

MAP_DEPTH = 100  # of mean average precision
RECALL_RANKS = 1, 5, 10, 20, 50, 100
RATIOS = np.round(np.arange(1.1, 10.05, 0.1), 1)  # Td in the LPH paper


def get_required_depth(relevant_count: int) -> int:
    return max(MAP_DEPTH, 2 * relevant_count + 1)


class MetricAccumulator:
    def __init__(self, classes: list[str]) -> None:
        self._classes = classes
        self._confusion: Counter[tuple[int, int]] = Counter()
        self._rows: list[list[float]] = []
        self._curve_sum = np.zeros((2, len(RATIOS)))
        self._curve_count = 0

    def add(
        self, label: int, predicted_label: int, ranked_labels: Array, relevant_count: int
    ) -> None:
        """Add one query. `predicted_label` is its k-NN vote, or -1 if it has no neighbor."""
        ranks = np.flatnonzero(ranked_labels == label) + 1
        top_ranks = ranks[ranks <= MAP_DEPTH]
        precision = (np.arange(1, len(top_ranks) + 1) / top_ranks).sum() / min(
            relevant_count, MAP_DEPTH
        )
        # The published protocol counts the query itself as its own first hit.
        bullseye = (1 + np.count_nonzero(ranks <= 2 * relevant_count + 1)) / (relevant_count + 1)
        self._rows.append(
            [precision, bullseye, *np.searchsorted(ranks, RECALL_RANKS, "right") / relevant_count]
        )
        self._confusion[label, predicted_label] += 1

    def add_distances(self, distances: Array, is_relevant: Array) -> None:
        """The distance-ratio rule: retrieve all that lies within Td times the least distance."""
        limits = distances.min() * RATIOS
        retrieved, relevant_retrieved = (
            np.searchsorted(np.sort(values), limits, "right")
            for values in (distances, distances[is_relevant])
        )
        self._curve_sum += [
            relevant_retrieved / retrieved,
            relevant_retrieved / np.count_nonzero(is_relevant),
        ]
        self._curve_count += 1

    def compute_metrics(self) -> dict[str, Any]:
        means = np.mean(self._rows, axis=0).tolist()
        confusion: dict[str, dict[str, int]] = {}
        for (actual, predicted), count in sorted(self._confusion.items()):
            confusion.setdefault(self._classes[actual], {})[
                self._classes[predicted] if predicted >= 0 else ""
            ] = count
        accuracy_by_class = {
            name: row.get(name, 0) / sum(row.values()) for name, row in confusion.items()
        }
        precision, recall = (self._curve_sum / max(self._curve_count, 1)).tolist()
        return {
            "knn": sum(row.get(name, 0) for name, row in confusion.items()) / len(self._rows),
            "knn_class_mean": float(np.mean(list(accuracy_by_class.values()))),
            "knn_by_class": accuracy_by_class,
            "confusion": confusion,
            "map": means[0],
            "bullseye": means[1],
            "recall_at": dict(zip(map(str, RECALL_RANKS), means[2:], strict=True)),
            "ratio_curve": {"td": RATIOS.tolist(), "precision": precision, "recall": recall}
            if self._curve_count
            else None,
        }
