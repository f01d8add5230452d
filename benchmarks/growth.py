"""Compare a small and a large collection: `python -m benchmarks.growth PROFILE [COUNT]`.

It times searching, adding, and searching during an import over HTTP, and prints sizes per region.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import batched, cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.augmentation import (
    GENERATORS,
    GeneratedImage,
    load_masked_defects,
    split_by_source,
)
from benchmarks.datasets import load_dataset
from benchmarks.processes import get_cpu_seconds, get_memory_bytes
from benchmarks.server import UPLOAD_THREADS, Server, start_server

_SMALL_COUNT = 1000
_LARGE_COUNTS = {"defects": 100_000, "drawings": 20_000}
_QUERY_COUNTS = {"defects": 300, "drawings": 100}
_IMPORT_BATCH_SIZE = 5000
_IMPORT_FRACTION = 0.04  # the size of the concurrent import, relative to the large collection
_FIRST_NEW_INDEX = 10**6  # generated images from this index on are in no initial collection
_IDLE_POLL_SECONDS = 0.5  # each poll counts the regions, which competes with the timed work

type Query = dict[str, bytes] | str  # uploaded files, or the id of a stored image


class Servers(NamedTuple):
    small: Server
    large: Server


def generate_import_files(profile: str, indexes: Sequence[int]) -> Iterator[tuple[str, bytes]]:
    """Yield the paths and contents of generated images, their masks and a manifest."""
    manifest_lines = ["file,mask,label"]
    for index in indexes:
        generated = GENERATORS[profile](index)
        yield f"{index}.png", generated.image
        mask_path = ""
        if generated.mask:
            mask_path = f"{index}_mask.png"
            yield mask_path, generated.mask
        manifest_lines.append(f"{index}.png,{mask_path},{generated.label}")
    yield "manifest.csv", "\n".join(manifest_lines).encode()


def build_collection(data_directory: Path, profile: str, image_count: int) -> None:
    """Create collection `c`. For drawings it starts with `utility-sheets`."""
    samples = load_dataset("utility-sheets")[:image_count] if profile == "drawings" else []
    with start_server(data_directory) as server:
        server.populate_collection("c", profile, samples)
        for indexes in batched(range(image_count - len(samples)), _IMPORT_BATCH_SIZE, strict=False):
            job_id = server.start_import("c", generate_import_files(profile, indexes))
            while server.is_job_active(job_id):
                time.sleep(_IDLE_POLL_SECONDS)
        server.wait_until_idle("c", _IDLE_POLL_SECONDS)


def load_queries(profile: str, count: int) -> list[Query]:
    """Return real images that are in neither collection."""
    if profile == "defects":
        _, samples = split_by_source(load_masked_defects())
    else:
        samples = load_dataset("design-views")[::3]
    return [sample.read_files() for sample in islice(cycle(samples), count)]


def measure_search_ms(server: Server, query: Query) -> float:
    start_time = time.perf_counter()
    if isinstance(query, str):
        server.request_json("POST", "collections/c/search", data={"like": query})
    else:
        server.request_json("POST", "collections/c/search", files=query)
    return 1000 * (time.perf_counter() - start_time)


def print_comparison(title: str, baseline: float, value: float) -> None:
    print(f"{title}: {baseline:.1f}, {value:.1f}, {value / baseline:.2f} x", flush=True)


def compare_searching(title: str, servers: Servers, queries: Sequence[Query]) -> None:
    """Alternate between the servers, so that machine load affects both equally."""
    for server in servers:
        measure_search_ms(server, queries[0])
    start_cpu_seconds = get_cpu_seconds(servers.large.pid)
    times = [[measure_search_ms(server, query) for server in servers] for query in queries]
    cpu_ms = 1000 * (get_cpu_seconds(servers.large.pid) - start_cpu_seconds) / len(queries)
    print_comparison(f"{title}, median ms", *np.median(times, axis=0))
    print_comparison(f"{title}, 95th percentile ms", *np.percentile(times, 95, axis=0))
    print(f"{title}, CPU ms on the large collection: {cpu_ms:.1f}", flush=True)


def measure_adding(server: Server, profile: str, count: int) -> dict[str, float]:
    def add_image(generated: GeneratedImage) -> int:
        files = {"image": generated.image} | ({"mask": generated.mask} if generated.mask else {})
        fields = {"label": generated.label}
        image = server.request_json("POST", "collections/c/images", data=fields, files=files)
        return len(image["regions"])

    images = [GENERATORS[profile](_FIRST_NEW_INDEX + index) for index in range(count)]
    start_cpu_seconds = get_cpu_seconds(server.pid)
    start_time = time.perf_counter()
    with ThreadPoolExecutor(UPLOAD_THREADS) as executor:
        region_count = sum(executor.map(add_image, images))
    upload_seconds = time.perf_counter() - start_time
    server.wait_until_idle("c", _IDLE_POLL_SECONDS)
    total_seconds = time.perf_counter() - start_time
    cpu_seconds = get_cpu_seconds(server.pid) - start_cpu_seconds
    return {
        "Images added per second": count / upload_seconds,
        "The same until `pending` is 0": count / total_seconds,
        "CPU ms per added region": 1000 * cpu_seconds / region_count,
    }


def compare_search_during_import(
    server: Server, profile: str, queries: Sequence[Query], count: int
) -> None:
    idle_ms = [measure_search_ms(server, query) for query in queries]
    indexes = range(2 * _FIRST_NEW_INDEX, 2 * _FIRST_NEW_INDEX + count)
    job_id = server.start_import("c", generate_import_files(profile, indexes))
    busy_ms = []
    for query in cycle(queries):
        busy_ms.append(measure_search_ms(server, query))
        if not server.is_job_active(job_id):
            break
        time.sleep(0.02)
    title = f"95th percentile ms when idle, and of {len(busy_ms)} searches during an import"
    print_comparison(title, float(np.percentile(idle_ms, 95)), float(np.percentile(busy_ms, 95)))


def print_sizes(servers: Servers, large_directory: Path) -> None:
    small, large = (server.request_json("GET", "collections/c") for server in servers)
    print(f"{large['regions']:,} regions in {large['images']:,} images. Per region:")
    for name, pattern in (("SQL", "shapeseek.db"), ("snapshot", "files/*/snapshots/*")):
        size = sum(path.stat().st_size for path in large_directory.glob(pattern))
        print(f"  {name}: {size / large['regions']:.0f} B")
    extra_region_count = large["regions"] - small["regions"]
    for name, field in (("private memory", "RssAnon"), ("resident mapped pages", "RssFile")):
        small_bytes, large_bytes = (get_memory_bytes(server.pid, field) for server in servers)
        bytes_per_region = (large_bytes - small_bytes) / extra_region_count
        print(f"  {name}, beyond the small server's: {bytes_per_region:.0f} B")
    print(f"Memory of the small server: {get_memory_bytes(servers.small.pid) / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("profile", choices=GENERATORS)
    parser.add_argument("count", type=int, nargs="?", help="images in the large collection")
    arguments = parser.parse_args()
    profile = arguments.profile
    large_count = arguments.count or _LARGE_COUNTS[profile]
    small_count = min(_SMALL_COUNT, large_count // 2)
    queries = load_queries(profile, min(_QUERY_COUNTS[profile], small_count))
    print(f"{profile}: {small_count:,} images, and {large_count:,}", flush=True)
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        running_servers = []
        for name, count in (("small", small_count), ("large", large_count)):
            build_collection(Path(directory, name), profile, count)
            start_time = time.perf_counter()
            running_servers.append(stack.enter_context(start_server(Path(directory, name))))
            print(f"Start-up with {count:,}: {time.perf_counter() - start_time:.1f} s", flush=True)
        servers = Servers(*running_servers)
        compare_searching("Search by upload", servers, queries)
        # Both collections start with the same images.
        listing = servers.small.request_json(
            "GET", "collections/c/images", params={"limit": len(queries)}
        )
        image_ids = [image["id"] for image in listing["images"]]
        compare_searching("Search by stored image", servers, image_ids)
        print_sizes(servers, Path(directory, "large"))
        # Growth by more than a tenth triggers a new model and snapshot, so their cost is included.
        added_count = large_count // 9
        small_results = measure_adding(servers.small, profile, min(500, added_count))
        for title, value in measure_adding(servers.large, profile, added_count).items():
            print_comparison(title, small_results[title], value)
        import_count = round(_IMPORT_FRACTION * large_count)
        compare_search_during_import(servers.large, profile, queries, import_count)


if __name__ == "__main__":
    main()
