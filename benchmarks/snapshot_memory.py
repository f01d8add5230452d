"""The peak memory of a snapshot build: `python -m benchmarks.snapshot_memory [COUNT ...]`.

A `drawings` collection of real sheets is enlarged to about COUNT regions by copying its SQL rows.
Each build runs in a new process.
"""

import argparse
import sqlite3
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks.datasets import load_dataset
from benchmarks.processes import get_memory_bytes
from benchmarks.server import start_server
from shapeseek.core.settings import Settings
from shapeseek.embedded.workers import start_workers
from shapeseek.index.factory import warm_up_indexes
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.indexing.snapshot_builder import build_snapshot

_SHEET_COUNT = 100
_KEY_STRIDE = 1_000_000  # between the keys of a row's copies
# By table: the column that identifies an original row, and the columns that differ in a copy.
_COPIED_TABLES = {
    "images": ("key", {"key": "key + :offset", "id": "id || '-' || :offset"}),
    "regions": ("key", {"key": "key + :offset", "image_key": "image_key + :offset"}),
    "vectors": ("region_key", {"region_key": "region_key + :offset"}),
}


def create_collection(data_directory: Path) -> None:
    with start_server(data_directory) as server:
        settings = {"name": "c", "profile": "drawings", "neural": False}
        server.request_json("POST", "collections", json=settings)
        for sample in load_dataset("utility-sheets")[:_SHEET_COUNT]:
            server.request_json("POST", "collections/c/images", files=sample.read_files())
        server.wait_until_idle("c")


def enlarge_collection(data_directory: Path, min_region_count: int) -> int:
    """Copy the original rows until there are `min_region_count` regions, and return the count."""
    with closing(sqlite3.connect(data_directory / "shapeseek.db")) as connection, connection:
        while True:
            count, max_key = connection.execute("SELECT count(*), max(key) FROM regions").fetchone()
            if count >= min_region_count:
                return int(count)
            offset = (max_key // _KEY_STRIDE + 1) * _KEY_STRIDE
            for table, (key, changes) in _COPIED_TABLES.items():
                names = [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
                values = ", ".join(changes.get(name, f'"{name}"') for name in names)
                query = f"INSERT INTO {table} SELECT {values} FROM {table} WHERE {key} < :stride"
                connection.execute(query, {"offset": offset, "stride": _KEY_STRIDE})


def measure_build(data_directory: Path) -> tuple[int, int, int]:
    """Return the resident bytes before a build and at its peak, and the snapshot's size."""
    settings = Settings(data=data_directory)
    with start_workers(settings, "lazy") as workers, ServiceContext(settings, workers) as service:
        warm_up_indexes()
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        baseline_bytes = get_memory_bytes()
        build_snapshot(service, service.get_collection("c"))
        peak_bytes = get_memory_bytes(field="VmHWM")
        name = service.get_collection("c").snapshot_name
    [path] = data_directory.glob(f"files/*/snapshots/{name}*")
    return baseline_bytes, peak_bytes, path.stat().st_size


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.snapshot_memory", description=__doc__
    )
    parser.add_argument("counts", metavar="COUNT", type=int, nargs="*", default=[25_000, 200_000])
    counts = sorted(parser.parse_args().counts)
    with tempfile.TemporaryDirectory() as directory:
        create_collection(Path(directory))
        for count in counts:
            region_count = enlarge_collection(Path(directory), count)
            with ProcessPoolExecutor(1) as executor:
                sizes = executor.submit(measure_build, Path(directory)).result()
            baseline, peak, snapshot = (f"{size / 1e6:,.0f} MB" for size in sizes)
            memory = f"memory {baseline} before the build and {peak} at its peak"
            print(f"{region_count:,} regions: snapshot {snapshot}, {memory}", flush=True)


if __name__ == "__main__":
    main()
