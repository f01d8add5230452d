"""Compare a small and a large collection in the distributed index, over HTTP.

`.ci/with-postgres 3 python -m benchmarks.distributed NAME` starts a coordinator and three shards.
"""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
import sqlalchemy

from benchmarks.processes import get_memory_bytes
from benchmarks.server import CLI_COMMAND, Server, start_server
from benchmarks.synthetic_collection import (
    DAY_COUNT,
    FIRST_DATE,
    QUERY_COUNT,
    load_stored_vectors,
    write_regions,
)
from benchmarks.vectors import get_cache_directory

_K = 10
_CASES: dict[str, dict[str, object]] = {
    "Filter passes 100%": {},
    "Filter passes 30%": {"filter": {"date": {"lt": str(FIRST_DATE + timedelta(0.3 * DAY_COUNT))}}},
    "Filter passes 1%": {"filter": {"line": "L7"}},
    "Filter passes 0.01%": {"filter": {"lot": 777}},
    # The queries are real images, so among the mixtures they are outliers, which HNSW links poorly.
    "The other queries can be hits": {"own_document": True},
}


def ensure_database(server_url: str, name: str) -> str:
    with (
        psycopg.connect(server_url, autocommit=True) as connection,
        suppress(psycopg.errors.DuplicateDatabase),
    ):
        connection.execute(f'CREATE DATABASE "{name}"')
    return sqlalchemy.make_url(server_url).set(database=name).render_as_string(hide_password=False)


def prepare_data_directory(name: str, count: int) -> Path:
    directory = get_cache_directory() / f"distributed-{name}-{count}"
    if not (marker_path := directory / "complete").exists():
        options = {} if name == "defects" else {"descriptors": [name]}
        with start_server(directory) as server:
            body = {"name": "c", "profile": "defects", "neural": False} | options
            server.request_json("POST", "collections", json=body)
        write_regions(directory, load_stored_vectors(name, count))
        marker_path.touch()
    return directory


@contextmanager
def start_replica(name: str, count: int) -> Iterator[Server]:
    """Build the index unless the nodes have it, and yield a new server that runs no jobs."""
    directory = prepare_data_directory(name, count)
    index_url = ensure_database(os.environ["SHAPESEEK_TEST_POSTGRES"], directory.name)
    environment = {"SHAPESEEK_INDEX_URL": index_url, "SHAPESEEK_DATA": str(directory)}
    for server_url in os.environ["SHAPESEEK_TEST_SHARDS"].split():
        command = [*CLI_COMMAND, "index", "add-shard", ensure_database(server_url, directory.name)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | environment)
    start_time = time.perf_counter()
    with start_server(directory, **environment) as server:
        server.wait_until_idle("c", poll_seconds=3)
    print(f"Indexing {count:,}: {time.perf_counter() - start_time:.0f} s", flush=True)
    with start_server(directory, **environment, SHAPESEEK_JOBS="false") as server:
        yield server


def search(server: Server, query: int, case: dict[str, object]) -> list[dict[str, Any]]:
    fields = {"k": _K, "own_document": False} | case
    data = {name: json.dumps(value) for name, value in fields.items()} | {"like": str(query)}
    return list(server.request_json("POST", "collections/c/search", data=data)["hits"])


def measure_recall(server: Server, case: dict[str, object]) -> float:
    """A hit counts if an exact search returns it, or one that is as distant."""
    found_count = 0
    expected_count = 0
    for query in range(QUERY_COUNT):
        expected = search(server, query, case | {"exact": True})
        expected_ids = {hit["id"] for hit in expected}
        max_distance = expected[-1].get("distance", -1)
        expected_count += len(expected)
        found_count += sum(
            1
            for hit in search(server, query, case)
            if hit["id"] in expected_ids or hit.get("distance", 0) <= max_distance
        )
    return found_count / expected_count


def measure_search_ms(server: Server, query: int, case: dict[str, object]) -> float:
    start_time = time.perf_counter()
    search(server, query, case)
    return 1000 * (time.perf_counter() - start_time)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.distributed", description=__doc__)
    parser.add_argument("name", choices=["defects", "lph-8dnc", "ccm1"])
    parser.add_argument("count", type=int, nargs="?", default=300_000)
    arguments = parser.parse_args()
    counts = arguments.count // 10, arguments.count
    with ExitStack() as stack:
        servers = [stack.enter_context(start_replica(arguments.name, count)) for count in counts]
        print(f"Each pair is for {counts[0]:,} and {counts[1]:,} regions.")
        for title, case in _CASES.items():
            recalls = ", ".join(f"{measure_recall(server, case):.3f}" for server in servers)
            # Alternating between the servers makes machine load affect both equally.
            times = [
                [measure_search_ms(server, query, case) for server in servers]
                for query in range(QUERY_COUNT)
            ]
            small_ms, large_ms = np.median(times, axis=0)
            print(
                f"{title}: recall@{_K} {recalls}; median ms {small_ms:.1f}, "
                f"{large_ms:.1f}, {large_ms / small_ms:.2f} x",
                flush=True,
            )
        small_mb, large_mb = (get_memory_bytes(server.pid) / 1e6 for server in servers)
        print(f"Replica memory, MB: {small_mb:.0f}, {large_mb:.0f}, {large_mb / small_mb:.2f} x")


if __name__ == "__main__":
    main()
