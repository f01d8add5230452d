"""Accuracy on the defect datasets: `python -m benchmarks.defects [MEASUREMENT ...]`.

Cross-validation folds are split by `source`, so near-duplicates do not leak between them.
"""

import json
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmarks.datasets import Sample, load_dataset
from benchmarks.server import Server, start_server
from shapeseek.imaging.box import Box
from shapeseek.imaging.defect_detection import detect_defects
from shapeseek.imaging.run_length import rasterize_runs

FOLD_COUNT = 5
MEASUREMENTS = ("classify", "novelty", "feedback", "detection", "unmasked")
_MAX_NOVEL_QUERIES = 100
_FEEDBACK_QUERY_COUNT = 380
_CROP_SIZE = 80


def classify_held_out(
    server: Server, training: Sequence[Sample], queries: Sequence[Sample]
) -> list[dict[str, Any] | None]:
    """Return each query's first region from a collection of `training`; None means no defect."""
    server.populate_collection("fold", "defects", training, with_labels=True)
    predictions = []
    for query in queries:
        result = server.request_json("POST", "collections/fold/classify", files=query.read_files())
        predictions.append(next(iter(result["regions"]), None))
    server.request_json("DELETE", "collections/fold")
    return predictions


def assign_folds(samples: Sequence[Sample]) -> NDArray[np.intp]:
    _, source_indexes = np.unique([sample.source for sample in samples], return_inverse=True)
    permutation = np.random.default_rng(0).permutation(int(source_indexes.max()) + 1)
    return permutation[source_indexes] % FOLD_COUNT


def measure_classification(server: Server, name: str, *, with_query_masks: bool = True) -> None:
    """Print the cross-validated accuracy. Training samples always keep their masks."""
    samples = load_dataset(name)
    folds = assign_folds(samples)
    regions = []
    correct_count = 0
    for fold in range(FOLD_COUNT):
        queries = list(compress(samples, folds == fold))
        if not with_query_masks:
            queries = [replace(query, mask_path=None) for query in queries]
        predictions = classify_held_out(server, list(compress(samples, folds != fold)), queries)
        for query, region in zip(queries, predictions, strict=True):
            if region:
                regions.append(region)
                if region["label"] == query.label:
                    correct_count += 1
    print(
        f"{name}{'' if with_query_masks else ', queries without masks'}: "
        f"accuracy {correct_count / len(samples):.3f}, "
        f"mean confidence {np.mean([region['confidence'] for region in regions]):.3f}, "
        f"no defect {1 - len(regions) / len(samples):.3f}, "
        f"novel {np.mean([region['novel'] for region in regions]):.3f}"
    )


def measure_novelty(server: Server, name: str) -> None:
    """Print the AUROC with each class withheld. A query without a defect has novelty 0."""
    samples = load_dataset(name)
    folds = assign_folds(samples)
    labels = np.array([sample.label for sample in samples])
    auroc_by_label = {}
    for label in np.unique(labels):
        is_novel = labels == label
        is_query = (folds == 0) | (is_novel & (np.cumsum(is_novel) <= _MAX_NOVEL_QUERIES))
        training = list(compress(samples, ~is_novel & (folds != 0)))
        predictions = classify_held_out(server, training, list(compress(samples, is_query)))
        scores = np.array([region["novelty"] if region else 0 for region in predictions])
        signs = np.sign(scores[is_novel[is_query], None] - scores[~is_novel[is_query]])
        auroc_by_label[str(label)] = round(float(signs.mean() + 1) / 2, 3)
    print(f"{name}: novelty AUROC {np.mean(list(auroc_by_label.values())):.3f} {auroc_by_label}")


def measure_feedback(server: Server, name: str) -> None:
    """Judge the first 10 hits, and print the errors in the next 20 before and after feedback."""
    samples = load_dataset(name)
    server.populate_collection(name, "defects", samples)

    def search(query: Sample, positive: list[int], negative: list[int]) -> list[int]:
        other_sources = json.dumps({"document": {"ne": query.source}})
        fields = {"like": positive, "unlike": negative, "k": 30, "filter": other_sources}
        hits = server.request_json("POST", f"collections/{name}/search", data=fields)["hits"]
        return [int(hit["id"]) for hit in hits]

    def select_errors(query: Sample, indexes: list[int]) -> list[int]:
        return [index for index in indexes if samples[index].label != query.label]

    errors_before = 0
    errors_after = 0
    for query_index in range(0, len(samples), len(samples) // _FEEDBACK_QUERY_COUNT):
        query = samples[query_index]
        hits = search(query, [query_index], [])
        negative = select_errors(query, hits[:10])
        positive = [index for index in hits[:10] if index not in negative]
        feedback_hits = search(query, [query_index, *positive], negative)
        errors_before += len(select_errors(query, hits[10:]))
        errors_after += len(select_errors(query, feedback_hits[:20]))
    ratio = errors_after / errors_before
    print(f"{name}: feedback leaves {errors_after} of {errors_before} errors, {ratio:.2f}")


def measure_detection(name: str) -> None:
    """Print the detector's recall, and its false positives in crops that are clear of the mask."""
    rng = np.random.default_rng(0)
    is_detected = []
    is_false_positive = []
    for sample in load_dataset(name):
        gray = np.array(Image.open(sample.image_path).convert("L"))
        detections = detect_defects(gray)
        if not sample.mask_path:
            is_detected.append(bool(detections))
            continue
        mask = np.asarray(Image.open(sample.mask_path).convert("L")) > 127
        image_box = Box(0, 0, *gray.shape[::-1])
        is_detected.append(any(mask[rasterize_runs(runs, image_box)].any() for runs in detections))
        dilated_mask = cv2.dilate(mask.view(np.uint8), np.ones((17, 17), np.uint8))
        for top, left in rng.integers(0, np.subtract(gray.shape, _CROP_SIZE), (20, 2)):
            window = np.s_[top : top + _CROP_SIZE, left : left + _CROP_SIZE]
            if not dilated_mask[window].any():
                is_false_positive.append(bool(detect_defects(gray[window].copy())))
                break
    print(
        f"{name}: recall {np.mean(is_detected):.3f}, false positives in "
        f"{np.count_nonzero(is_false_positive)} of {len(is_false_positive)} crops"
    )


def main() -> None:
    measurements = set(sys.argv[1:] or MEASUREMENTS)
    if unknown := measurements.difference(MEASUREMENTS):
        sys.exit(f"Unknown measurements {sorted(unknown)}; expected some of {MEASUREMENTS}.")
    if "detection" in measurements:
        for name in ("magnetic-tile", "steel-masked", "steel-unmasked"):
            measure_detection(name)
    with tempfile.TemporaryDirectory() as directory, start_server(Path(directory)) as server:
        for name in ("magnetic-tile", "steel-unmasked"):
            if "classify" in measurements:
                measure_classification(server, name)
            if "feedback" in measurements:
                measure_feedback(server, name)
        if "unmasked" in measurements:
            for name in ("magnetic-tile", "steel-masked"):
                measure_classification(server, name, with_query_masks=False)
        if "novelty" in measurements:
            measure_novelty(server, "steel-unmasked")


if __name__ == "__main__":
    main()
