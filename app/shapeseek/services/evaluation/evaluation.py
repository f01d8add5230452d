"""Leave-one-out evaluation of descriptors, and of the default ranking."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from shapeseek.cache.collection_index import CollectionIndex
from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import DescriptorSpec, Metric
from shapeseek.features.registry import DESCRIPTORS, NEURAL, get_descriptor_spec
from shapeseek.index.factory import create_index, find_embedding_signature
from shapeseek.learning.calibration import DEFAULT_NEIGHBOR_COUNT, compute_weighted_vote
from shapeseek.learning.cross_validation import assign_group_folds
from shapeseek.learning.fusion import StoredVectors
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.ranking.factory import AnyRanker, create_default_ranker, resolve_metric
from shapeseek.ranking.fusion import FusionRanker, TrainingSample
from shapeseek.ranking.pending import warn_about_pending_count
from shapeseek.ranking.query import QueryInput
from shapeseek.replies import ResponseWarning
from shapeseek.services.classification.knn import encode_query_region, find_neighbors
from shapeseek.services.context.neural_models import resolve_neural_spec
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.evaluation.dataset import (
    DatasetOptions,
    LabeledDataset,
    load_labeled_dataset,
    load_vectors,
    measure_extraction_milliseconds,
)
from shapeseek.services.evaluation.metrics import MetricAccumulator, get_required_depth
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.services.search.collection_ranking import rank_groups
from shapeseek.services.search.query_resolution import resolve_query
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.regions import list_image_regions
from shapeseek.storage.repositories.vectors import get_vectors

_FOLD_COUNT = 5


class _QueryResult(NamedTuple):
    ranking: Array  # indexes into the dataset, best first
    predicted_label: int
    distances: Array | None = None  # to every candidate, under a single descriptor
    is_relevant: Array | None = None  # for each of `distances`


type _QueryFunction = Callable[[int, int], _QueryResult]  # (index into the dataset, depth)


class EvaluationOptions(DatasetOptions):
    descriptors: list[str] = Field(default_factory=list, max_length=100)
    """Names, stored or not, as in `ccm1` or `ccm1:normalize=false`; also `default` and `all`."""
    metric: Metric | None = None
    """Overrides each descriptor's default metric."""
    queries: int = Field(default=10_000, ge=1)
    """At most this many regions are queries. All are searched."""
    inspection: bool | None = None
    """True evaluates only the anomaly model, and false only descriptors. By default the anomaly
    model is included if there is one, unless `descriptors`, `label` or `apart` is set."""


def parse_descriptor_specs(
    collection: Collection, options: EvaluationOptions
) -> dict[str, DescriptorSpec | None]:
    """Return the descriptors to evaluate, by title. None stands for the default ranking.

    An empty `options.descriptors` selects the default ranking and the stored descriptors.
    """
    stored_specs = get_descriptor_config(collection).current
    vector_names = [name for name, descriptor in DESCRIPTORS.items() if descriptor.is_vector]
    stored_names = [name for name in stored_specs if name in vector_names]
    titles = []
    for title in options.descriptors or ["default", *stored_names]:
        titles += ["default", *vector_names] if title == "all" else [title]
    specs: dict[str, DescriptorSpec | None] = {}
    for title in titles:
        name, *assignments = title.split(":")
        if name == "default":
            specs[title] = None
            continue
        params = stored_specs[name].params.model_dump() if name in stored_specs else {}
        for key, _, value in (assignment.partition("=") for assignment in assignments):
            params[key] = value.split(",") if key in ("displacements", "features") else value
        spec = get_descriptor_spec(name, params).require_vector_descriptor()
        resolve_metric(spec, options.metric)
        specs[title] = spec
    return specs


def evaluate_descriptors(
    service: ServiceContext, name: str, options: EvaluationOptions, progress: JobProgress
) -> dict[str, Any]:
    collection = service.get_collection(name)
    dataset = load_labeled_dataset(service, collection, options)
    specs = {
        title: spec and resolve_neural_spec(service, collection.profile, spec)
        for title, spec in parse_descriptor_specs(collection, options).items()
    }
    relevant_counts = _count_relevant(dataset)
    queries = np.flatnonzero(relevant_counts)[: options.queries].tolist()
    descriptor_specs = [spec for spec in specs.values() if spec]
    vectors = load_vectors(service, collection, dataset, descriptor_specs, progress)
    results = []
    warnings: list[ResponseWarning] = []
    for spec_index, (title, spec) in enumerate(specs.items()):
        if spec:
            if spec.descriptor is NEURAL and not all(vectors[spec.signature]):
                is_pending = np.array([not vector for vector in vectors[spec.signature]])
                warnings += warn_about_pending_count(
                    int(np.count_nonzero(is_pending)), f"{title!r} was not evaluated"
                )
                continue
            metric = resolve_metric(spec, options.metric)
            run_query = _prepare_descriptor(spec, metric, vectors[spec.signature], dataset)
            timed_specs = [spec]
        else:
            ranker = create_default_ranker(service.model_cache.get_model(collection), collection)
            sample = _load_ranker_sample(service, ranker, dataset)
            if signature := find_embedding_signature(ranker.specs):
                is_pending = np.array([not region[signature] for region in sample.vectors])
                if isinstance(ranker, FusionRanker):
                    ranker = ranker.select_ranker(sample.vectors)
                elif is_pending.any():
                    warnings += warn_about_pending_count(
                        int(np.count_nonzero(is_pending)), f"{title!r} was not evaluated"
                    )
                    continue
                warnings += warn_about_pending_count(
                    int(np.count_nonzero(is_pending)), f"{title!r} is the classical ranking"
                )
            run_query = _prepare_ranker(service, collection, ranker, dataset, sample)
            timed_specs = list(ranker.specs)
        accumulator = MetricAccumulator(dataset.classes)
        start_time = time.perf_counter()
        for done_count, query in enumerate(queries, spec_index * len(queries) + 1):
            relevant_count = int(relevant_counts[query])
            result = run_query(query, get_required_depth(relevant_count))
            label = int(dataset.labels[query])
            ranked_labels = dataset.labels[result.ranking]
            accumulator.add(label, result.predicted_label, ranked_labels, relevant_count)
            if result.distances is not None and result.is_relevant is not None:
                accumulator.add_distances(result.distances, result.is_relevant)
            progress(done_count, len(specs) * len(queries))
        query_milliseconds = 1000 * (time.perf_counter() - start_time) / len(queries)
        results.append(
            {
                "name": title,
                "params": spec.params.model_dump(mode="json") if spec else {},
                **accumulator.compute_metrics(),
                "ms_a_query": query_milliseconds,
                "ms_a_picture": measure_extraction_milliseconds(
                    service, collection, dataset, timed_specs
                ),
            }
        )
    return {
        "collection": name,
        "model": collection.model["version"],
        **options.model_dump(include={"label", "apart", "metric"}),
        "regions": len(dataset),
        "queries": len(queries),
        "classes": dict(zip(dataset.classes, np.bincount(dataset.labels).tolist(), strict=True)),
        "results": results,
        "warnings": warnings,
    }


def _count_relevant(dataset: LabeledDataset) -> Array:
    """Return, for each region, the number of regions with its label in other groups."""
    pair_ids = dataset.labels * (np.abs(dataset.groups).max() + 1) * 2 + dataset.groups
    _, pair_indexes, pair_sizes = np.unique(pair_ids, return_inverse=True, return_counts=True)
    counts: Array = np.bincount(dataset.labels)[dataset.labels] - pair_sizes[pair_indexes]
    return counts


def _predict_label(labels: Array, squared_distances: Array) -> int:
    """Return the distance-weighted vote that `classify` uses, or -1 if `labels` is empty."""
    if not len(labels):
        return -1
    return int(compute_weighted_vote(labels[None], squared_distances[None])[0][0])


def _prepare_descriptor(
    spec: DescriptorSpec, metric: Metric, stored_vectors: Sequence[bytes], dataset: LabeledDataset
) -> _QueryFunction:
    spec = replace(spec, state=spec.fit(stored_vectors[: spec.descriptor.fit_sample_size]))
    vectors = [spec.encode(stored_vector) for stored_vector in stored_vectors]
    index = create_index(spec)
    index.add(vectors)

    def run_query(query: int, depth: int) -> _QueryResult:
        rows = np.flatnonzero(dataset.groups != dataset.groups[query])
        distances = index.compute_distances(vectors[query], metric, rows).astype(np.float32)
        # The bits of a non-negative float sort as its value does, and rows are in tie-break order.
        sort_keys = np.sort(distances.view(np.int32).astype(np.int64) << 32 | rows)
        ranking = sort_keys[:depth] & 0xFFFFFFFF
        neighbors = ranking[:DEFAULT_NEIGHBOR_COUNT]
        squared_distances = distances[np.searchsorted(rows, neighbors)].astype(float) ** 2
        predicted_label = _predict_label(dataset.labels[neighbors], squared_distances)
        is_relevant = dataset.labels[rows] == dataset.labels[query]
        return _QueryResult(ranking, predicted_label, distances, is_relevant)

    return run_query


def _load_ranker_sample(
    service: ServiceContext, ranker: AnyRanker, dataset: LabeledDataset
) -> TrainingSample:
    """Return all regions of the images in `dataset`, with the vectors that `ranker` needs."""
    image_keys = sorted({region.image_key for region in dataset.regions})
    signatures = [spec.signature for spec in ranker.specs]
    with service.database.begin_snapshot_read() as connection:
        regions = list_image_regions(connection, image_keys)
        keys = [region.key for region in regions]
        vectors = list[StoredVectors](get_vectors(connection, keys, signatures).values())
    return TrainingSample(regions, vectors)


def _prepare_ranker(
    service: ServiceContext,
    collection: Collection,
    ranker: AnyRanker,
    dataset: LabeledDataset,
    sample: TrainingSample,
) -> _QueryFunction:
    """Cross-validate the `ranker` that searches use. A figure counts as its sheet."""
    regions, vectors = sample
    folds = assign_group_folds(dataset.labels, dataset.groups, _FOLD_COUNT)
    fold_rankers = [
        _fit_without_fold(ranker, sample, dataset, folds == fold, fold)
        for fold in range(_FOLD_COUNT)
    ]
    index_specs = [spec for fold_ranker in fold_rankers for spec in fold_ranker.index_specs]
    collection_index = CollectionIndex.from_regions(
        regions, vectors, list(dict.fromkeys(index_specs))
    )
    region_table = collection_index.region_table
    index_by_key = {region.key: index for index, region in enumerate(dataset.regions)}
    page_keys = region_table.region_keys.values[region_table.page_rows.values].tolist()
    dataset_indexes = np.array([index_by_key.get(key, -1) for key in page_keys])  # of each row

    def run_query(query: int, depth: int) -> _QueryResult:
        fold_ranker = fold_rankers[folds[query]]
        query_input = QueryInput(dataset.regions[query].id)
        example = resolve_query(service, collection, query_input, fold_ranker.specs)
        is_other_group = dataset.groups[dataset_indexes] != dataset.groups[query]
        allowed = (dataset_indexes >= 0) & is_other_group
        result, first_indexes = rank_groups(
            collection_index, fold_ranker, [example], allowed, dataset_indexes.take, depth
        )
        vector = encode_query_region(fold_ranker, example.primary_regions[0])
        rows, squared_distances = find_neighbors(
            collection_index, fold_ranker, vector, allowed, DEFAULT_NEIGHBOR_COUNT
        )
        predicted_label = _predict_label(dataset.labels[dataset_indexes[rows]], squared_distances)
        return _QueryResult(dataset_indexes[result.rows[first_indexes]], predicted_label)

    return run_query


def _fit_without_fold(
    ranker: AnyRanker,
    sample: TrainingSample,
    dataset: LabeledDataset,
    is_held_out: Array,
    fold: int,
) -> AnyRanker:
    """Return `ranker` retrained without the labels, documents and titles of the held-out images."""
    if not isinstance(ranker, FusionRanker):
        return ranker
    if not (
        ranker.config.fits_classifier
        or any(feature.is_supervised for feature in ranker.config.features)
    ):
        return ranker
    held_out_image_keys = {
        dataset.regions[index].image_key for index in np.flatnonzero(is_held_out)
    }
    pairs = sorted(zip(*sample, strict=True), key=lambda pair: pair[0].content_hash)
    regions, vectors = zip(*pairs[: ranker.config.sample_size], strict=True)
    training_regions = [
        region._replace(
            own_label=None,
            image_label=None,
            document=None,
            document_metadata=None,
            image_metadata={},
            own_metadata={},
        )
        if region.image_key in held_out_image_keys
        else region
        for region in regions
    ]
    state = ranker.fit(ranker.config, TrainingSample(training_regions, list(vectors)), ranker.state)
    return replace(ranker, state=state, model_version=fold)
