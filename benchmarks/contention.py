"""Query latency while an import with embeddings runs, beside that of the idle server.

The import goes into a collection that is being searched: by HTTP uploads, as an archive job, and
from `shapeseek import` in another process. Every phase sends the same queries, one at a time, with
random pauses. The exit status is 1 if a 95th percentile is more than 3 times the idle one.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.datasets import Sample, get_data_directory, load_dataset
from benchmarks.server import CLI_COMMAND, UPLOAD_THREADS, Server, start_server
from benchmarks.timings.cases import SHORT_TEXTS
from benchmarks.timings.inputs import Inputs
from benchmarks.timings.interfaces import HttpInterface, Query

_MAX_RATIO = 3
_PATHS = "http", "archive", "cli"
_IMPORTED_DATASETS = {"drawings": "utility-sheets", "defects": "steel-unmasked"}  # by collection
_STORED_SHEET_COUNT = 30
_GOOD_FRAME_COUNT = 10
_MAX_PAUSE_SECONDS = 0.15  # queries then arrive at any point of a background task
_POLL_SECONDS = 0.2

type Operation = Callable[[int], None]  # its argument is the index of the round


@dataclass(frozen=True)
class Importer:
    """Each method starts an import of `samples`, and stops it when its block ends."""

    server: Server
    collection_name: str
    samples: Sequence[Sample]
    directory: Path

    @contextmanager
    def upload_images(self) -> Iterator[None]:
        stop_requested = threading.Event()

        def upload_image(index: int) -> None:
            if not stop_requested.is_set():
                path = f"collections/{self.collection_name}/images"
                files = self.samples[index].read_files()
                self.server.request_json("POST", path, data={"id": f"http-{index}"}, files=files)

        with ThreadPoolExecutor(UPLOAD_THREADS) as executor:
            results = executor.map(upload_image, range(len(self.samples)))
            try:
                yield
            finally:
                stop_requested.set()
            list(results)

    @contextmanager
    def run_archive_job(self) -> Iterator[None]:
        job_id = self.server.start_import(self.collection_name, self._read_files("archive"))
        yield
        if self.server.is_job_active(job_id):
            self.server.request_json("DELETE", f"jobs/{job_id}")

    @contextmanager
    def run_command(self) -> Iterator[None]:
        input_directory = self.directory / "input"
        input_directory.mkdir()
        for name, content in self._read_files("cli"):
            (input_directory / name).write_bytes(content)
        arguments = self.collection_name, input_directory, "--data", self.directory / "data"
        # In its own session, as from another terminal, where Linux may ignore its niceness.
        with subprocess.Popen(
            [*CLI_COMMAND, "import", *arguments], stdout=subprocess.DEVNULL, start_new_session=True
        ) as process:
            try:
                yield
            finally:
                process.terminate()  # a background job ignores SIGINT

    def _read_files(self, prefix: str) -> Iterator[tuple[str, bytes]]:
        for index, sample in enumerate(self.samples):
            yield f"{prefix}-{index}{sample.image_path.suffix}", sample.image_path.read_bytes()


def prepare_operations(server: Server, inputs: Inputs) -> dict[str, Operation]:
    """Create the collections `drawings` and `defects`, and return the queries on them."""
    http = HttpInterface(server)
    sheets = inputs.load_split("office-pages", _STORED_SHEET_COUNT)
    samples = [Sample(image_path=sheet.image_path, source=sheet.source) for sheet in sheets.indexed]
    http.add_samples("drawings", "drawings", samples)
    http.add_samples("defects", "defects", inputs.create_good_frames(_GOOD_FRAME_COUNT))

    def create_operation(
        send: Callable[[str, Query], None], name: str, queries: Sequence[Query]
    ) -> Operation:
        for query in queries[:3]:  # the server and each worker load their models
            send(name, query)
        return lambda index: send(name, queries[index % len(queries)])

    uploads = [Query(image=sample.image_path) for sample in sheets.queries]
    stored = [Query(like=str(index)) for index in range(_GOOD_FRAME_COUNT)]
    texts = [Query(text=text) for text in SHORT_TEXTS]
    frames = [Query(image=path) for path in inputs.test_frames]
    return {
        "Search by an uploaded sheet": create_operation(http.search, "drawings", uploads),
        "Search by a stored sheet": create_operation(http.search, "drawings", stored),
        "Search by text": create_operation(http.search, "drawings", texts),
        "Search by a stored frame": create_operation(http.search, "defects", stored),
        "Classify a frame": create_operation(http.classify, "defects", frames),
    }


def measure_latencies(operations: Mapping[str, Operation], round_count: int) -> dict[str, float]:
    """Return the 95th percentile of each operation, in milliseconds."""
    generator = random.Random(0)
    durations: dict[str, list[float]] = {name: [] for name in operations}
    for index in range(round_count):
        for name, operation in operations.items():
            time.sleep(generator.uniform(0, _MAX_PAUSE_SECONDS))
            start_time = time.perf_counter()
            operation(index)
            durations[name].append(1000 * (time.perf_counter() - start_time))
    return {name: float(np.percentile(values, 95)) for name, values in durations.items()}


def measure_during_import(
    importer: Importer, path: str, measure: Callable[[], dict[str, float]]
) -> dict[str, float]:
    def get_count(field: str) -> int:
        return int(importer.server.request_json("GET", f"collections/{name}")[field])

    name = importer.collection_name
    imports: dict[str, Callable[[], AbstractContextManager[None]]] = {
        "http": importer.upload_images,
        "archive": importer.run_archive_job,
        "cli": importer.run_command,
    }
    initial_count = get_count("images")
    with imports[path]():
        deadline = time.monotonic() + 60
        while get_count("images") < initial_count + UPLOAD_THREADS:
            if time.monotonic() > deadline:
                raise RuntimeError(f"The {path} import stored no images in 60 s.")
            time.sleep(_POLL_SECONDS)
        start_time = time.perf_counter()
        latencies = measure()
        added_count = get_count("images") - initial_count
        if not (pending_count := get_count("pending")):
            raise RuntimeError(f"The {path} import ended before the queries. Lower --rounds.")
    summary = ", ".join(f"{milliseconds:.0f}" for milliseconds in latencies.values())
    print(
        f"{path}: {summary} ms. {added_count} of {len(importer.samples)} images were added in "
        f"{time.perf_counter() - start_time:.0f} s, and `pending` is {pending_count}.",
        file=sys.stderr,
    )
    return latencies


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.contention", description=__doc__)
    parser.add_argument("paths", nargs="*", choices=_PATHS, help="by default, all")
    parser.add_argument("--into", choices=_IMPORTED_DATASETS, default="drawings")
    parser.add_argument("--rounds", type=int, default=16, help="queries of each kind in a phase")
    arguments = parser.parse_args()
    samples = load_dataset(_IMPORTED_DATASETS[arguments.into])
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        with start_server(directory / "data") as server:
            operations = prepare_operations(server, Inputs(get_data_directory(), directory))
            measure = partial(measure_latencies, operations, arguments.rounds)
            idle = measure()
            importer = Importer(server, arguments.into, samples, directory)
            phases = {
                path: measure_during_import(importer, path, measure)
                for path in dict.fromkeys(arguments.paths or _PATHS)
            }
    print(f"| 95th percentile | Idle | {' | '.join(phases)} |")
    print("| --- " * (len(phases) + 2) + "|")
    ratios = []
    for name, idle_milliseconds in idle.items():
        cells = [name, f"{idle_milliseconds:.0f} ms"]
        for latencies in phases.values():
            ratios.append(latencies[name] / idle_milliseconds)
            cells.append(f"{latencies[name]:.0f} ms ({ratios[-1]:.1f} x)")
        print(f"| {' | '.join(cells)} |")
    if max(ratios) > _MAX_RATIO:
        sys.exit(f"A query took {max(ratios):.1f} times its idle time. The limit is {_MAX_RATIO}.")


if __name__ == "__main__":
    main()
