"""Choosing displacements (CCM paper, figure 2) and Haralick features (table 2) for a collection."""

from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.core.errors import InvalidInputError
from shapeseek.features.contour.haralick import FEATURES
from shapeseek.features.normalization import apply_normalization, fit_whitening
from shapeseek.features.registry import get_descriptor_spec
from shapeseek.learning.calibration import DEFAULT_NEIGHBOR_COUNT
from shapeseek.learning.cross_validation import assign_group_folds
from shapeseek.learning.distances import compute_relative_squared_distances
from shapeseek.profiles.descriptor_config import get_descriptor_config, replace_neural_spec
from shapeseek.services.collections.management import (
    CollectionChange,
    DescriptorChoice,
    change_collection,
)
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.evaluation.dataset import (
    DatasetOptions,
    LabeledDataset,
    load_labeled_dataset,
    load_vectors,
)
from shapeseek.services.jobs.runner import JobProgress

_CANDIDATE_DISPLACEMENTS: dict[str, list[float]] = {
    "ccm1": [1, 2, 3, 5, 7, 10, 15, 20, 30, 40, 60, 80, 120],
    "ccm2": [0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5],
}
_FOLD_COUNT = 5
_MAX_REGION_COUNT = 1200  # the search time is quadratic in this
Subset = tuple[int, ...]
AccuracyFunction = Callable[[Subset], float]


class TuningOptions(DatasetOptions):
    apply: bool = False
    """Store each descriptor with its new parameters, if they improve held-out accuracy."""


class _SearchSpace(NamedTuple):
    parameter: str
    values: list[Any]
    compute_vectors: Callable[[Subset, Array], Array]  # (subset, rows to fit on)
    select: Callable[[AccuracyFunction, int], Subset]


def tune_collection(
    service: ServiceContext, name: str, options: TuningOptions, progress: JobProgress
) -> dict[str, Any]:
    collection = service.get_collection(name)
    dataset = load_labeled_dataset(service, collection, options).take_first(_MAX_REGION_COUNT)
    stored = get_descriptor_config(collection).current
    current_specs = {
        descriptor_name: stored.get(descriptor_name) or get_descriptor_spec(descriptor_name)
        for descriptor_name in ("ccm1", "ccm2", "ccm-haralick")
    }
    exhaustive_specs = {
        descriptor_name: get_descriptor_spec(
            descriptor_name,
            spec.params.model_dump()
            | (
                {
                    "displacements": _CANDIDATE_DISPLACEMENTS[descriptor_name],
                    "combine": "concatenate",
                }
                if descriptor_name in _CANDIDATE_DISPLACEMENTS
                else {"features": FEATURES}
            ),
        )
        for descriptor_name, spec in current_specs.items()
    }
    folds = _assign_folds(dataset)
    stored_vectors = load_vectors(
        service,
        collection,
        dataset,
        [*current_specs.values(), *exhaustive_specs.values()],
        progress,
    )
    tables = {
        key: np.frombuffer(b"".join(vectors), "<f4").reshape(len(dataset), -1)
        for key, vectors in stored_vectors.items()
    }
    all_rows = np.arange(len(dataset))
    results = []
    for descriptor_index, (descriptor, spec) in enumerate(current_specs.items()):
        params = spec.params.model_dump(mode="json")
        search_space = _create_search_space(
            descriptor, tables[exhaustive_specs[descriptor].signature], params
        )
        current_vectors = tables[spec.signature]

        def create_accuracy_function(
            rows: Array, search_space: _SearchSpace = search_space
        ) -> AccuracyFunction:
            def compute_subset_accuracy(candidate: Subset) -> float:
                vectors = search_space.compute_vectors(candidate, rows)
                return _count_correct(vectors, dataset, rows, rows) / len(rows)

            return compute_subset_accuracy

        correct_counts = np.zeros(2)
        for fold in range(_FOLD_COUNT):
            progress(descriptor_index * _FOLD_COUNT + fold, len(current_specs) * _FOLD_COUNT)
            held_out_rows = all_rows[folds == fold]
            training_rows = all_rows[folds != fold]
            subset = search_space.select(
                create_accuracy_function(training_rows), len(search_space.values)
            )
            baseline_vectors = (
                current_vectors
                if descriptor in _CANDIDATE_DISPLACEMENTS
                else apply_normalization(
                    current_vectors, fit_whitening(current_vectors[training_rows])
                )
            )
            correct_counts += [
                _count_correct(vectors, dataset, held_out_rows, training_rows)
                for vectors in (
                    baseline_vectors,
                    search_space.compute_vectors(subset, training_rows),
                )
            ]
        compute_accuracy = create_accuracy_function(all_rows)
        params[search_space.parameter] = [
            search_space.values[index]
            for index in search_space.select(compute_accuracy, len(search_space.values))
        ]
        results.append(
            {
                "name": descriptor,
                "parameter": search_space.parameter,
                "params": params,
                "alone": {
                    str(value): compute_accuracy((index,))
                    for index, value in enumerate(search_space.values)
                },
                "held_back_before": float(correct_counts[0] / len(dataset)),
                "held_back_after": float(correct_counts[1] / len(dataset)),
                "applied": bool(options.apply and correct_counts[1] > correct_counts[0]),
            }
        )
    if improved_params := {
        result["name"]: result["params"] for result in results if result["applied"]
    }:
        stored_params = {
            spec.name: spec.params.model_dump()
            for spec in replace_neural_spec(stored.values(), None)
        }
        choices = [
            DescriptorChoice(name=descriptor_name, params=params)
            for descriptor_name, params in (stored_params | improved_params).items()
        ]
        change_collection(service, name, CollectionChange(descriptors=choices))
    return {"collection": name, "regions": len(dataset), "folds": _FOLD_COUNT, "results": results}


def _assign_folds(dataset: LabeledDataset) -> Array:
    if (count := len(set(dataset.groups))) < 2 * _FOLD_COUNT:
        message = f"Tuning takes {2 * _FOLD_COUNT} separate groups of labeled regions, not {count}."
        raise InvalidInputError(
            "too-few-labels", message, "Label more, or name another field with --apart."
        )
    return assign_group_folds(dataset.labels, dataset.groups, _FOLD_COUNT)


def compute_majority_vote(labels: Array) -> Array:
    """Return the most frequent label along the last axis, or the first of those that tie.

    The vote is unweighted, as in the CCM paper, because the candidates' distances differ in scale.
    """
    counts = (labels[..., :, None] == labels[..., None, :]).sum(axis=-1)
    return np.take_along_axis(labels, counts.argmax(axis=-1)[..., None], axis=-1)[..., 0]


def _count_correct(
    vectors: Array, dataset: LabeledDataset, queries: Array, reference_rows: Array
) -> int:
    """Count the `queries` that k-NN classifies correctly from other groups' `reference_rows`."""
    distances = compute_relative_squared_distances(vectors[queries], vectors[reference_rows])
    distances[dataset.groups[queries, None] == dataset.groups[reference_rows]] = np.inf
    nearest = []
    for _ in range(DEFAULT_NEIGHBOR_COUNT):  # five passes cost less than one partition
        nearest.append(distances.argmin(axis=1))
        distances[np.arange(len(queries)), nearest[-1]] = np.inf
    return int(
        np.count_nonzero(
            compute_majority_vote(dataset.labels[reference_rows[np.transpose(nearest)]])
            == dataset.labels[queries]
        )
    )


def _create_search_space(descriptor: str, table: Array, params: dict[str, Any]) -> _SearchSpace:
    def select_features(subset: Subset, rows: Array) -> Array:
        return apply_normalization(table[:, subset], fit_whitening(table[rows][:, subset]))

    def select_matrices(subset: Subset, _rows: Array) -> Array:
        parts = table.reshape(len(table), -1, 64)[:, subset]
        combined: Array = (
            parts.sum(axis=1) if params["combine"] == "sum" else parts.reshape(len(table), -1)
        )
        return combined

    if descriptor in _CANDIDATE_DISPLACEMENTS:
        return _SearchSpace(
            "displacements",
            _CANDIDATE_DISPLACEMENTS[descriptor],
            select_matrices,
            _select_displacements,
        )
    return _SearchSpace("features", list(FEATURES), select_features, run_backward_selection)


def _select_displacements(compute_accuracy: AccuracyFunction, count: int) -> Subset:
    """Return the best combination of the five displacements that are best individually."""
    top_indexes = sorted(sorted(range(count), key=lambda index: -compute_accuracy((index,)))[:5])
    return max(
        (subset for size in range(1, 5) for subset in combinations(top_indexes, size)),
        key=compute_accuracy,
    )


def run_backward_selection(compute_accuracy: AccuracyFunction, count: int) -> Subset:
    """Repeatedly drop the least useful feature. Return the smallest of the best subsets."""
    subset = tuple(range(count))
    best = compute_accuracy(subset), subset
    while len(subset) > 1:
        accuracy, subset = max(
            (compute_accuracy(smaller_subset), smaller_subset)
            for smaller_subset in combinations(subset, len(subset) - 1)
        )
        if accuracy >= best[0]:
            best = accuracy, subset
    return best[1]
