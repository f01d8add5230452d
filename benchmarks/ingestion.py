"""Time adding a masked dataset without embeddings beside DINOv2, and a search from the CLI.

Each time runs until the collection has no pending work, so it includes training. A command's time
includes its start-up. CPU time covers the client, the server and their child processes.
"""

import argparse
import csv
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.datasets import Sample, get_data_directory, load_dataset
from benchmarks.processes import get_cpu_seconds
from benchmarks.server import CLI_COMMAND, UPLOAD_THREADS, Server, start_server

_SEARCH_REPETITION_COUNT = 5


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float


def measure_median(run: Callable[[int], object], repetition_count: int) -> Timing:
    """`run` takes the index of the repetition."""
    timings = []
    for index in range(repetition_count):
        start_cpu_seconds = get_cpu_seconds(os.getpid())
        start_time = time.perf_counter()
        run(index)
        seconds = time.perf_counter() - start_time
        timings.append(Timing(seconds, get_cpu_seconds(os.getpid()) - start_cpu_seconds))
    return sorted(timings)[len(timings) // 2]


def print_timing(operation: str, timing: Timing, peer: Timing | None = None) -> None:
    ratio = f"{peer.seconds / timing.seconds:.1f}" if peer else ""
    print(
        f"| {operation} | {timing.seconds:.2f} | {timing.cpu_seconds:.2f} | {ratio} |", flush=True
    )


def measure_peer(python: str, dataset: str) -> Timing:
    command = [python, "-m", "benchmarks.peers", dataset]
    return Timing(*map(float, subprocess.check_output(command, text=True).split()))


def run_command(*arguments: object) -> None:
    result = subprocess.run([*CLI_COMMAND, *map(str, arguments)], capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"shapeseek {arguments[0]} failed: {result.stderr}")


def add_over_http(server: Server, samples: Sequence[Sample], index: int) -> None:
    name = f"http-{index}"

    def add_sample(id: int) -> None:
        path = f"collections/{name}/images"
        server.request_json("POST", path, data={"id": str(id)}, files=samples[id].read_files())

    settings = {"name": name, "profile": "defects", "neural": False}
    server.request_json("POST", "collections", json=settings)
    with ThreadPoolExecutor(UPLOAD_THREADS) as executor:
        list(executor.map(add_sample, range(len(samples))))
    server.wait_until_idle(name, poll_seconds=0.1)


def import_to_server(server: Server, source: Path, prefix: str, index: int) -> None:
    name = f"{prefix}-{index}"
    run_command("import", name, source, "--no-neural", "--url", server.base_url)
    server.wait_until_idle(name)


def import_to_new_directory(source: Path, parent: Path, index: int) -> None:
    run_command("import", "c", source, "--no-neural", "--data", parent / str(index))


def copy_without_labels(samples: Sequence[Sample], directory: Path) -> None:
    """Labels make training run the defect detector on every image, and the peer ignores them."""
    directory.mkdir()
    with (directory / "manifest.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["file", "mask"])
        for index, sample in enumerate(samples):
            assert sample.mask_path
            image_name = f"{index}{sample.image_path.suffix}"
            mask_name = f"{index}_mask{sample.mask_path.suffix}"
            shutil.copyfile(sample.image_path, directory / image_name)
            shutil.copyfile(sample.mask_path, directory / mask_name)
            writer.writerow([image_name, mask_name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="steel-masked")
    parser.add_argument("--repeat", type=int, default=3, help="print the median of so many runs")
    parser.add_argument(
        "--peer-python", default=sys.executable, help="an interpreter with torch and transformers"
    )
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    samples = load_dataset(arguments.dataset)
    measure = partial(measure_median, repetition_count=arguments.repeat)

    print("| Operation | Seconds | CPU seconds | Times as fast as DINOv2 |\n|---|---|---|---|")
    peer = None
    if not arguments.no_peer:
        peer = measure_peer(arguments.peer_python, arguments.dataset)
        print_timing(f"DINOv2-small, {len(samples)} images, model loaded", peer, peer)
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        sources = {
            "labeled": get_data_directory() / "retrieval" / arguments.dataset,
            "unlabeled": directory / "images",
        }
        copy_without_labels(samples, sources["unlabeled"])
        with start_server(directory / "server") as server:  # it also compiles the kernels
            print_timing("Add over HTTP", measure(partial(add_over_http, server, samples)), peer)
            for kind, source in sources.items():
                timing = measure(partial(import_to_server, server, source, kind))
                print_timing(f"`import --url`, {kind}", timing, peer)
            query = "search", "http-0", samples[0].image_path, "--mask", samples[0].mask_path
            for target in (("--url", server.base_url), ("--data", directory / "server")):
                search = partial(run_command, *query, *target)
                timing = measure_median(lambda _, run=search: run(), _SEARCH_REPETITION_COUNT)
                print_timing(f"`search {target[0]}`, with a running server", timing)
        for kind, source in sources.items():
            timing = measure(partial(import_to_new_directory, source, directory / kind))
            print_timing(f"`import` into a new data directory, {kind}", timing, peer)


if __name__ == "__main__":
    main()
