"""Inspection of raw frames, over HTTP: `python -m benchmarks.inspection [accuracy] [scaling]`.

Each dataset is `inspection/NAME/manifest.csv` in SHAPESEEK_TEST_DATA, with the columns `file`,
`label` and `split`. The model is trained on the split `reference`, and measured on `test`.
"""

import argparse
import csv
import json
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.datasets import get_data_directory
from benchmarks.server import UPLOAD_THREADS, Server, start_server

MEASUREMENTS = ("accuracy", "scaling")
_GOOD_LABEL = "good"
_SCALING_QUERY_COUNT = 40


class Dataset(NamedTuple):
    name: str
    references: list[Path]
    good_frames: list[Path]
    defective_frames: list[Path]


class Inspection(NamedTuple):
    is_rejected: bool
    anomaly_score: float
    milliseconds: float


def load_inspection_dataset(directory: Path, limit: int | None) -> Dataset:
    """Return at most `limit` frames in each list."""
    with (directory / "manifest.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))

    def select_paths(split: str, *, is_good: bool) -> list[Path]:
        return [
            directory / row["file"]
            for row in rows
            if row["split"] == split and (row["label"] == _GOOD_LABEL) == is_good
        ][:limit]

    return Dataset(
        directory.name,
        select_paths("reference", is_good=True),
        select_paths("test", is_good=True),
        select_paths("test", is_good=False),
    )


def train_collection(
    server: Server, name: str, frame_count: int, read_frame: Callable[[int], bytes]
) -> float:
    """Return the seconds from the first upload until no background work is left."""

    def add_frame(index: int) -> None:
        files = {"image": read_frame(index)}
        path = f"collections/{name}/images"
        server.request_json("POST", path, data={"label": _GOOD_LABEL}, files=files)

    server.create_collection(name, "defects")
    start_time = time.perf_counter()
    with ThreadPoolExecutor(UPLOAD_THREADS) as executor:
        list(executor.map(add_frame, range(frame_count)))
    server.wait_until_idle(name)
    seconds = time.perf_counter() - start_time
    collection = server.request_json("GET", f"collections/{name}")
    if not collection["anomaly_model"]:
        raise RuntimeError(f"Collection {name!r} has no anomaly model: {collection['warnings']}")
    return seconds


def inspect_frames(server: Server, name: str, paths: Sequence[Path]) -> list[Inspection]:
    """One request at a time, after an untimed one that loads the encoder."""

    def inspect_frame(path: Path) -> Inspection:
        files = {"image": path.read_bytes()}
        start_time = time.perf_counter()
        verdict = server.request_json("POST", f"collections/{name}/classify", files=files)
        milliseconds = 1000 * (time.perf_counter() - start_time)
        return Inspection(verdict["status"] != "good", verdict["anomaly_score"], milliseconds)

    inspect_frame(paths[0])
    return [inspect_frame(path) for path in paths]


def compute_median_milliseconds(inspections: Sequence[Inspection]) -> float:
    return float(np.median([inspection.milliseconds for inspection in inspections]))


def measure_accuracy(server: Server, dataset: Dataset) -> dict[str, float]:
    references = dataset.references
    training_seconds = train_collection(
        server, dataset.name, len(references), lambda index: references[index].read_bytes()
    )
    good = inspect_frames(server, dataset.name, dataset.good_frames)
    defective = inspect_frames(server, dataset.name, dataset.defective_frames)
    server.request_json("DELETE", f"collections/{dataset.name}")
    differences = np.subtract.outer(
        [inspection.anomaly_score for inspection in defective],
        [inspection.anomaly_score for inspection in good],
    )
    return {
        "reference_count": len(references),
        "good_count": len(good),
        "defective_count": len(defective),
        "auroc": float((np.sign(differences).mean() + 1) / 2),
        "false_reject_rate": float(np.mean([inspection.is_rejected for inspection in good])),
        "escape_rate": float(np.mean([not inspection.is_rejected for inspection in defective])),
        "frame_ms": compute_median_milliseconds(good + defective),
        "training_s": training_seconds,
    }


def perturb_frame(path: Path, seed: int) -> bytes:
    """Return a JPEG with another shift, rotation, exposure and sensor noise."""
    rng = np.random.default_rng(seed)
    pixels = cv2.imread(str(path), cv2.IMREAD_ANYCOLOR)
    assert pixels is not None
    height, width = pixels.shape[:2]
    transform = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-2, 2), 1)
    transform[:, 2] += rng.uniform(-0.02, 0.02, 2) * (width, height)
    warped = cv2.warpAffine(pixels, transform, (width, height), borderMode=cv2.BORDER_REFLECT)
    exposed = warped * rng.uniform(0.92, 1.08) + rng.normal(0, 1.5, warped.shape)
    return cv2.imencode(".jpg", exposed.clip(0, 255).astype(np.uint8))[1].tobytes()


def measure_scaling(server: Server, dataset: Dataset, frame_count: int) -> dict[str, float]:
    name = f"scaling-{frame_count}"
    references = dataset.references

    def generate_frame(index: int) -> bytes:
        return perturb_frame(references[index % len(references)], index)

    train_collection(server, name, frame_count, generate_frame)
    inspections = inspect_frames(server, name, dataset.good_frames[:_SCALING_QUERY_COUNT])
    server.request_json("DELETE", f"collections/{name}")
    return {"reference_count": frame_count, "frame_ms": compute_median_milliseconds(inspections)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", nargs="*", choices=MEASUREMENTS)
    parser.add_argument("--dataset", action="append", help="Repeatable. By default, all.")
    parser.add_argument("--limit", type=int, help="The most frames of each kind in a dataset.")
    parser.add_argument(
        "--counts",
        type=int,
        nargs="+",
        default=[100, 5000],
        help="The numbers of good frames for `scaling`, which perturbs the first dataset's.",
    )
    arguments = parser.parse_args()
    measurements = arguments.measurements or MEASUREMENTS
    root = get_data_directory() / "inspection"
    names = arguments.dataset or sorted(path.parent.name for path in root.glob("*/manifest.csv"))
    if not names:
        parser.error(f"{root} has no NAME/manifest.csv.")
    datasets = [load_inspection_dataset(root / name, arguments.limit) for name in names]

    def print_result(measurement: str, dataset: Dataset, values: dict[str, float]) -> None:
        rounded = {name: round(value, 3) for name, value in values.items()}
        row = {"measurement": measurement, "dataset": dataset.name, **rounded}
        print(json.dumps(row), flush=True)

    with tempfile.TemporaryDirectory() as directory, start_server(Path(directory)) as server:
        if "accuracy" in measurements:
            for dataset in datasets:
                print_result("accuracy", dataset, measure_accuracy(server, dataset))
        if "scaling" in measurements:
            for count in arguments.counts:
                print_result("scaling", datasets[0], measure_scaling(server, datasets[0], count))


if __name__ == "__main__":
    main()
