"""At twice the server's capacity, each response is correct or a rejection, and memory is stable."""

import asyncio
import random
import time
from collections import defaultdict
from contextlib import closing
from typing import NamedTuple

import numpy as np

from shapeseek.imaging.synthetic import (
    DEFECT_CLASSES,
    DRAWING_GENERATORS,
    generate_defect,
    generate_drawing,
)
from tests.clients import assert_status, build_form_parts
from tests.faults.load import ConnectionPool, run_closed_loop, run_open_loop, serialize_request
from tests.faults.servers import get_rejection_code, run_server
from tests.sizes import IS_QUICK_RUN, get_size, print_report

MIB = 2**20
OVERLOAD_FACTOR = 2
MAX_MEMORY_GROWTH = 0.05  # from the second quarter of the run to the last
MONITOR_INTERVAL_SECONDS = 0.25
TIME_DEPENDENT_FIELDS = "links", "created"
CORRECT = "correct"


class RecordedRequest(NamedTuple):
    request_bytes: bytes
    expected_body: dict


def populate_collections(api):
    """Fill three collections, and return requests that query two and write to the third."""
    api.create_collection("drawings", "drawings")
    api.create_collection("defects", "defects")
    api.create_collection("defects", "uploads")
    requests = []
    for seed in range(get_size(quick=1, full=10)):
        for drawing_kind, defect_class in zip(DRAWING_GENERATORS, DEFECT_CLASSES, strict=True):
            stored_image, stored_mask = generate_defect(defect_class, seed)
            query_image, query_mask = generate_defect(defect_class, 100 + seed)
            upload_id = f"{defect_class}-{seed}"
            api.add(generate_drawing(drawing_kind, seed, 600), "drawings")
            api.add(stored_image, "defects", mask=stored_mask, label=defect_class)
            api.add(query_image, "uploads", mask=query_mask, id=upload_id)
            drawing_fields = {"image": np.rot90(generate_drawing(drawing_kind, seed, 500))}
            defect_fields = {"image": query_image, "mask": query_mask}
            requests += [
                build_form_request(api, "POST", "drawings/search", drawing_fields),
                build_form_request(api, "POST", "defects/search", defect_fields),
                build_form_request(api, "POST", "defects/classify", defect_fields),
                build_form_request(api, "PUT", f"uploads/images/{upload_id}", defect_fields),
            ]
    api.wait_until_idle("drawings")
    api.wait_until_idle("defects")
    return requests


def build_form_request(api, method, path, fields):
    return api.build_request(method, f"/v1/collections/{path}", files=build_form_parts(**fields))


def remove_time_dependent_fields(value):
    if isinstance(value, list):
        return [remove_time_dependent_fields(item) for item in value]
    if isinstance(value, dict):
        return {
            name: remove_time_dependent_fields(field)
            for name, field in value.items()
            if name not in TIME_DEPENDENT_FIELDS
        }
    return value


def record_request(api, request):
    """Send `request` to the idle server, whose response is the expected one under load."""
    request_bytes = serialize_request(request)
    body = assert_status(api.send(request))
    return RecordedRequest(request_bytes, remove_time_dependent_fields(body))


class SoakRun:
    def __init__(self, server, requests, health_request):
        self.capacity = 0  # correct responses per second, before the overload
        self.latencies_by_outcome = defaultdict(list)
        self.memory_samples = []
        self._server = server
        self._requests = requests
        self._health_request = health_request
        self._connections = ConnectionPool(server.url)
        self._rng = random.Random(5)

    async def run_overload(self, duration_seconds):
        with closing(self._connections):
            cold_capacity = await self._measure_capacity()
            warm_capacity = await self._measure_capacity()
            self.capacity = max(cold_capacity, warm_capacity)
            request_rate = OVERLOAD_FACTOR * self.capacity
            await asyncio.gather(
                run_open_loop(self._send_random_request, request_rate, duration_seconds),
                run_closed_loop(self._monitor_server, 1, duration_seconds),
            )

    async def _measure_capacity(self):
        client_count = 4 if IS_QUICK_RUN else 16
        duration_seconds = 0.5 if IS_QUICK_RUN else get_size(quick=3, full=20)
        start_time = time.monotonic()
        await run_closed_loop(self._send_random_request, client_count, duration_seconds)
        correct_count = len(self.latencies_by_outcome[CORRECT])
        self.latencies_by_outcome.clear()
        return correct_count / (time.monotonic() - start_time)

    async def _send_random_request(self):
        await self._send_request(self._rng.choice(self._requests))

    async def _monitor_server(self):
        await self._send_request(self._health_request, outcome_prefix="/healthz, ")
        self.memory_samples.append(await asyncio.to_thread(self._server.measure_resident_bytes))
        await asyncio.sleep(MONITOR_INTERVAL_SECONDS)

    async def _send_request(self, request, outcome_prefix=""):
        start_time = time.monotonic()
        response = await self._connections.send_request(request.request_bytes)
        if rejection_code := get_rejection_code(response):
            outcome = f"rejected: {rejection_code}"
        else:
            assert remove_time_dependent_fields(assert_status(response)) == request.expected_body
            outcome = CORRECT
        self.latencies_by_outcome[outcome_prefix + outcome].append(time.monotonic() - start_time)


def print_soak_report(run, duration_seconds, quarter_medians):
    throughput = len(run.latencies_by_outcome.get(CORRECT, [])) / duration_seconds
    statistics = {
        "responses per second, before the overload": f"{run.capacity:.0f}",
        "responses per second, during the overload": f"{throughput:.0f}",
    }
    for outcome, latencies in sorted(run.latencies_by_outcome.items()):
        median_ms, p99_ms = 1000 * np.percentile(latencies, [50, 99])
        statistics[outcome] = f"{len(latencies)}, median {median_ms:.0f} ms, p99 {p99_ms:.0f} ms"
    medians_in_mib = [f"{median / MIB:.0f}" for median in quarter_medians]
    statistics["median memory in each quarter, MiB"] = ", ".join(medians_in_mib)
    statistics["peak memory, MiB"] = f"{max(run.memory_samples) / MIB:.0f}"
    request_rate = OVERLOAD_FACTOR * run.capacity
    print_report(f"{duration_seconds} s at {request_rate:.0f} requests per second", statistics)


def test_server_under_overload_responds_correctly_or_rejects_in_stable_memory(tmp_path):
    duration_seconds = get_size(quick=3, full=1200)
    # A short queue fills even in a quick run. A full run has the default settings.
    settings = {"max_requests": 4} if IS_QUICK_RUN else {"workers": None}
    with run_server(tmp_path, **settings) as server:
        with server.create_client() as api:
            requests = [record_request(api, request) for request in populate_collections(api)]
            health_request = record_request(api, api.build_request("GET", "/healthz"))
        run = SoakRun(server, requests, health_request)
        asyncio.run(run.run_overload(duration_seconds))
        assert server.list_logged_errors() == []

    quarter_medians = [np.median(quarter) for quarter in np.array_split(run.memory_samples, 4)]
    print_soak_report(run, duration_seconds, quarter_medians)
    assert run.latencies_by_outcome.keys() == {CORRECT, "rejected: busy", f"/healthz, {CORRECT}"}
    assert quarter_medians[3] <= quarter_medians[1] * (1 + MAX_MEMORY_GROWTH)
