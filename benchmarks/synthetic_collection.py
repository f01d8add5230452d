"""Large collections whose vectors are mixtures of real ones, written straight to the database."""

import hashlib
from collections.abc import Mapping
from datetime import date, timedelta
from itertools import batched
from pathlib import Path

import numpy as np

from benchmarks.augmentation import generate_defect, load_masked_defects, split_by_source
from benchmarks.vectors import Vectors, get_cache_directory, load_vectors, mix_seeds
from shapeseek.core.limits import Limits
from shapeseek.extraction.pipeline import ImageInput, extract_pages
from shapeseek.features.registry import get_descriptor_spec
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.storage import tables
from shapeseek.storage.database import Database
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.rows import insert_row, insert_rows
from shapeseek.storage.repositories.vectors import insert_vectors

QUERY_COUNT = 50
FIRST_DATE = date(2000, 1, 1)
DAY_COUNT = 10_000
_DEFECT_SEED_COUNT = 6000
_BATCH_SIZE = 5000


def load_stored_vectors(name: str, count: int) -> dict[str, Vectors]:
    """Return, by signature, `QUERY_COUNT` vectors of held-out images and then `count` mixtures.

    `name` is a descriptor, or `defects` for all those of that profile's classical ranking.
    """
    if name != "defects":
        vectors, queries = load_vectors(name, count)
        return {get_descriptor_spec(name).signature: np.vstack([queries[:QUERY_COUNT], vectors])}
    seeds = _load_defect_seeds()
    joined = np.hstack(list(seeds.values()))
    # Neighbors are chosen with all descriptors on one scale.
    means = joined.mean(axis=0)
    scales = np.hstack(
        [np.full(part.shape[1], part.var(axis=0).sum() ** 0.5 + 1e-9) for part in seeds.values()]
    ).astype(np.float32)
    standardized = (joined[QUERY_COUNT:] - means) / scales
    mixtures = mix_seeds(standardized, count, is_histogram=False) * scales + means
    mixtures = mixtures.clip(joined.min(axis=0), joined.max(axis=0))
    offsets = np.cumsum([part.shape[1] for part in seeds.values()])[:-1]
    parts = np.hsplit(np.vstack([joined[:QUERY_COUNT], mixtures]), offsets)
    specs = get_profile_config("defects").ranking.specs
    return {
        spec.signature: part.astype("<f2" if spec.descriptor.is_float16 else "<f4")
        for spec, part in zip(specs, parts, strict=True)
    }


def _load_defect_seeds() -> dict[str, Vectors]:
    path = get_cache_directory() / "defects-seeds.npz"
    config = get_profile_config("defects")
    specs = config.ranking.specs
    if not path.exists():
        _, samples = split_by_source(load_masked_defects())
        files = [sample.read_files() for sample in samples[:: len(samples) // QUERY_COUNT]]
        options = SegmentationOptions(mask_background="black")
        images = [ImageInput(item["image"], item["mask"], options) for item in files[:QUERY_COUNT]]
        images += [ImageInput(*generate_defect(index)[:2]) for index in range(_DEFECT_SEED_COUNT)]
        descriptors = [(spec.name, spec.params) for spec in specs]
        regions = [
            extract_pages(image, config.extraction, descriptors, Limits(), [1]).regions[0]
            for image in images
        ]
        arrays = (
            np.array([spec.encode(region.vectors[spec.signature]) for region in regions])
            for spec in specs
        )
        np.savez(path, *arrays)
    with np.load(path) as stored:
        return dict(zip((spec.signature for spec in specs), stored.values(), strict=True))


def write_regions(data_directory: Path, vectors: Mapping[str, Vectors]) -> None:
    """Fill the empty collection `c`. The queries form one document, so they never find each other.

    The fields `date`, `line` and `lot` are uniform, with 10,000, 100 and 10,000 values.
    """
    count = len(next(iter(vectors.values())))
    database = Database(None, data_directory)
    rng = np.random.default_rng(0)
    with database.begin_write() as connection:
        collection = collections.get_collection(connection, "c")
        collections.begin_change(connection, collection, count)
        document = {"collection_key": collection.key, "id": "queries", "metadata": {}}
        document_key = insert_row(connection, tables.documents, document)
        for indexes in batched(range(count), _BATCH_SIZE, strict=False):
            digests = [hashlib.sha256(str(index).encode()).hexdigest() for index in indexes]
            image_rows = [
                {
                    "collection_key": collection.key,
                    "document_key": document_key if index < QUERY_COUNT else None,
                    "id": str(index),
                    "metadata": {
                        "date": str(FIRST_DATE + timedelta(int(rng.integers(DAY_COUNT)))),
                        "line": f"L{rng.integers(100)}",
                        "lot": index % 10_000,
                    },
                    "content": digest,
                    "file": digest,
                    "media_type": "image/png",
                    "bytes": 0,
                    "pages": 1,
                    "skipped": [],
                    "cut": {},
                    "created": 0,
                }
                for index, digest in zip(indexes, digests, strict=True)
            ]
            image_keys = insert_rows(connection, tables.images, image_rows)
            region_rows = [
                {"image_key": key, "id": digest[:20], "place": 0, "page": 1, "x": 0, "y": 0}
                | {"width": 96, "height": 96, "kind": "defect", "whole": True, "metadata": {}}
                for key, digest in zip(image_keys, digests, strict=True)
            ]
            region_keys = insert_rows(connection, tables.regions, region_rows)
            insert_vectors(
                connection,
                {
                    key: {signature: part[index].tobytes() for signature, part in vectors.items()}
                    for key, index in zip(region_keys, indexes, strict=True)
                },
            )
    database.close()
