"""Reading what a model is trained on.

Samples are drawn in the order of content hashes, so they do not depend on insertion order.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.profiles.ranking_config import RankingConfig
from shapeseek.ranking.fusion import TrainingSample
from shapeseek.services.training.frozen_labels import FrozenLabels
from shapeseek.services.training.reference_frames import load_candidate_regions
from shapeseek.storage.repositories.collections import Collection, count_contents
from shapeseek.storage.repositories.regions import (
    RegionRecord,
    get_regions_by_key,
    list_image_regions,
    sample_region_keys,
)
from shapeseek.storage.repositories.vectors import get_vectors


class TrainingData(NamedTuple):
    region_count: int  # of the whole collection
    descriptor_samples: dict[str, list[bytes]]  # by signature
    ranking_sample: TrainingSample
    reference_candidates: list[RegionRecord]


def load_training_data(
    connection: Connection,
    collection: Collection,
    specs: Sequence[DescriptorSpec],
    rankings: Sequence[RankingConfig],
    frozen_labels: FrozenLabels | None,
) -> TrainingData:
    """Return samples for `specs` and `rankings`. `frozen_labels` replace the current labels."""
    ranking = rankings[-1] if rankings else None  # it has the descriptors of the others
    region_count = count_contents(connection, collection)["regions"]
    if frozen_labels is None:
        sample_sizes = [spec.descriptor.fit_sample_size for spec in specs]
        sample_sizes.append(ranking.sample_size if ranking else 0)
        keys = sample_region_keys(connection, collection.key, max(sample_sizes))
        candidates = load_candidate_regions(connection, collection)
    else:
        labeled_keys = set(frozen_labels.region_keys.tolist())
        keys = sample_region_keys(connection, collection.key, region_count)
        keys.sort(key=lambda key: key not in labeled_keys)
        candidates = _load_frozen_candidates(connection, collection, frozen_labels)
    sample = _load_ranking_sample(connection, keys, ranking) if ranking else TrainingSample([], [])
    if frozen_labels is not None:
        sample = sample._replace(regions=frozen_labels.relabel_regions(sample.regions))
    return TrainingData(
        region_count=region_count,
        descriptor_samples={
            spec.signature: _load_descriptor_sample(connection, keys, spec) for spec in specs
        },
        ranking_sample=sample,
        reference_candidates=candidates,
    )


def _load_descriptor_sample(
    connection: Connection, keys: list[int], spec: DescriptorSpec
) -> list[bytes]:
    vectors = get_vectors(connection, keys[: spec.descriptor.fit_sample_size], [spec.signature])
    return [region_vectors[spec.signature] for region_vectors in vectors.values()]


def _load_ranking_sample(
    connection: Connection, keys: list[int], ranking: RankingConfig
) -> TrainingSample:
    keys = keys[: ranking.sample_size]
    regions = get_regions_by_key(connection, keys)
    signatures = [
        spec.signature for spec in ranking.specs if not spec.descriptor.is_whole_page_only
    ]
    vectors = get_vectors(connection, keys, signatures)
    return TrainingSample([regions[key] for key in keys], list(vectors.values()))


def _load_frozen_candidates(
    connection: Connection, collection: Collection, frozen_labels: FrozenLabels
) -> list[RegionRecord]:
    """Return all regions of the images that had `good_label` anywhere when they were frozen."""
    good_keys = frozen_labels.find_region_keys(collection.settings["good_label"]).tolist()
    image_keys = {region.image_key for region in get_regions_by_key(connection, good_keys).values()}
    return frozen_labels.relabel_regions(list_image_regions(connection, sorted(image_keys)))
