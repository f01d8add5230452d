"""Accuracy and cost of searching by a whole document.

    python -m benchmarks.document_search [--classical] [--data DIRECTORY]

Accuracy: the views of each patent in `design-views` are dealt at random into two documents. Each
is the query for the other, among the other halves of all patents. Cost: the CPU time of a query by
a stored document of 50 views, relative to a query by one of those views.
"""

import argparse
import json
import os
import random
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.datasets import Sample, load_dataset
from benchmarks.processes import get_cpu_seconds
from shapeseek.client import Client, Collection, Item

_SEED = 0
_VIEW_COUNTS = 2, 3, 4  # the largest half has 6 views
_LARGE_DOCUMENT = "large"
_LARGE_VIEW_COUNT = 50
_REPETITION_COUNT = 10


class Half(NamedTuple):
    patent: str
    side: int  # 0 or 1
    samples: list[Sample]

    @property
    def document(self) -> str:
        return f"{self.patent}-{self.side}"

    @property
    def image_ids(self) -> list[str]:
        return [sample.image_path.stem for sample in self.samples]


class TopHit(NamedTuple):
    score: float
    is_correct: bool


def split_patents() -> Iterator[Half]:
    samples_by_patent = defaultdict(list)
    for sample in load_dataset("design-views"):
        samples_by_patent[sample.label].append(sample)
    generator = random.Random(_SEED)
    for patent, samples in samples_by_patent.items():
        generator.shuffle(samples)
        if len(samples) > 1:
            yield from (Half(patent, side, samples[side::2]) for side in (0, 1))


def add_halves(collection: Collection, halves: Sequence[Half]) -> None:
    collection.add_many(
        Item(sample.image_path, id=id, document=half.document, metadata={"side": half.side})
        for half in halves
        for id, sample in zip(half.image_ids, half.samples, strict=True)
    )
    collection.settle()


def find_top_hit(collection: Collection, half: Half, like: Sequence[str]) -> TopHit:
    other = half._replace(side=1 - half.side)
    [hit] = collection.search(like=like, group_by="document", k=1, filter={"side": other.side})
    return TopHit(hit["score"], hit["document"] == other.document)


def compute_error(hits: Sequence[TopHit]) -> float:
    return round(statistics.fmean(not hit.is_correct for hit in hits), 3)


def measure_accuracy(collection: Collection, halves: Sequence[Half]) -> dict[str, object]:
    """Return top-1 errors. A half with fewer views than a count uses all that it has."""
    single_hits = [
        [find_top_hit(collection, half, [id]) for id in half.image_ids] for half in halves
    ]
    # The application's first drawing, usually a perspective, shows the article best.
    first_hits = [
        hits[half.image_ids.index(min(half.image_ids))]
        for half, hits in zip(halves, single_hits, strict=True)
    ]
    document_hits = [find_top_hit(collection, half, [half.document]) for half in halves]
    errors_by_count = {1: compute_error([hits[0] for hits in single_hits])}
    for count in _VIEW_COUNTS:
        errors_by_count[count] = compute_error(
            [
                find_top_hit(collection, half, half.image_ids[:count])
                if len(half.samples) > count
                else document_hit
                for half, document_hit in zip(halves, document_hits, strict=True)
            ]
        )
    return {
        "query_count": len(halves),
        "document_error": compute_error(document_hits),
        "single_view_error": compute_error([hit for hits in single_hits for hit in hits]),
        "first_view_error": compute_error(first_hits),
        "highest_scoring_view_error": compute_error([max(hits) for hits in single_hits]),
        "all_views_wrong": compute_error(
            [max(hits, key=lambda hit: hit.is_correct) for hits in single_hits]
        ),
        "error_by_view_count": errors_by_count,
    }


def measure_cost(collection: Collection) -> dict[str, float]:
    samples = random.Random(_SEED).sample(load_dataset("design-classes"), _LARGE_VIEW_COUNT)
    images = collection.add_many(
        Item(sample.image_path, document=_LARGE_DOCUMENT) for sample in samples
    )
    collection.settle()

    def measure_milliseconds(ids: Sequence[str]) -> float:
        collection.search(like=ids[0], group_by="document")  # compiles the kernels
        start = get_cpu_seconds(os.getpid())
        for id in ids:
            collection.search(like=id, group_by="document", own_document=False)
        return round(1000 * (get_cpu_seconds(os.getpid()) - start) / len(ids), 1)

    view_ms = measure_milliseconds([image["id"] for image in images])
    document_ms = measure_milliseconds([_LARGE_DOCUMENT] * _REPETITION_COUNT)
    return {
        "view_ms": view_ms,
        "document_ms": document_ms,
        "ratio": round(document_ms / view_ms, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classical", action="store_true", help="use no neural embeddings")
    parser.add_argument("--data", type=Path, help="a data directory to keep for the next run")
    arguments = parser.parse_args()
    halves = list(split_patents())
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        Client(path=arguments.data or temporary_directory) as client,
    ):
        name = "classical" if arguments.classical else "neural"
        settings = {"neural": not arguments.classical}
        collection = client.create_collection(name, "drawings", settings, exist_ok=True)
        add_halves(collection, halves)
        # Only a half with several views can gain from them, so the others are counted apart.
        for title, queries in {
            "several views": [half for half in halves if len(half.samples) > 1],
            "one view": [half for half in halves if len(half.samples) == 1],
        }.items():
            print(json.dumps({title: measure_accuracy(collection, queries)}), flush=True)
        try:
            print(json.dumps(measure_cost(collection)))
        finally:
            collection.delete_document(_LARGE_DOCUMENT)


if __name__ == "__main__":
    main()
