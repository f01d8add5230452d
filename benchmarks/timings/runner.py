"""Timing the cases against one server."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.timings import lower_bounds
from benchmarks.timings.cases import HTTP, LOCAL_CLI, AddCase, Case, QueryCase
from benchmarks.timings.interfaces import Interface


class Timing(NamedTuple):
    elapsed_seconds: float
    cpu_seconds: float  # of the client, the server and their workers


def _read_cpu_seconds() -> float:
    """The CPU time of this process and its descendants, running or terminated."""
    total_seconds = 0.0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total_seconds += times.user + times.system + times.children_user + times.children_system
    return total_seconds


def measure_operations(operations: Sequence[Callable[[], object]]) -> Timing:
    """Return the median elapsed time, and the mean CPU time, whose clock is too coarse for one."""
    durations = []
    start_cpu_seconds = _read_cpu_seconds()
    for operation in operations:
        start_time = time.perf_counter()
        operation()
        durations.append(time.perf_counter() - start_time)
    cpu_seconds = (_read_cpu_seconds() - start_cpu_seconds) / len(operations)
    return Timing(statistics.median(durations), cpu_seconds)


def measure_lower_bound(case: Case) -> float | None:
    """Return the CPU seconds for one sample or query, or None if it needs no model."""
    if case.measure_passes is None:
        return None
    if isinstance(case, AddCase):
        paths = [sample.image_path for sample in case.list_samples()]
    else:
        paths = [query.image for query in case.list_queries() if query.image]
    if not paths:
        return case.measure_passes(Path())
    return lower_bounds.measure_files(paths, case.measure_passes)


class CaseRunner:
    def __init__(self, interfaces: Mapping[str, Interface]) -> None:
        self._interfaces = interfaces
        self._created_names: set[str] = set()
        self._warm_operations: set[tuple[str, str, bool]] = set()

    def measure_case(self, case: Case, interface_name: str) -> Timing:
        if isinstance(case, AddCase):
            return self._measure_adding(case, interface_name)
        return self._measure_queries(case, interface_name)

    def _get_collection_name(self, case: AddCase, interface_name: str) -> str:
        return f"{case.collection_name}-{list(self._interfaces).index(interface_name)}"

    def _measure_adding(self, case: AddCase, interface_name: str) -> Timing:
        name = self._get_collection_name(case, interface_name)
        samples = case.list_samples()
        add_samples = self._interfaces[interface_name].add_samples
        timing = measure_operations([partial(add_samples, name, case.profile, samples)])
        self._created_names.add(name)
        return Timing(*(seconds / len(samples) for seconds in timing))

    def _measure_queries(self, case: QueryCase, interface_name: str) -> Timing:
        is_local = interface_name == LOCAL_CLI
        adding_interface_name = LOCAL_CLI if is_local else HTTP
        name = self._get_collection_name(case.collection, adding_interface_name)
        if name not in self._created_names:
            self._measure_adding(case.collection, adding_interface_name)
        queries = case.list_queries()
        # The server's first operation of each kind loads a model.
        kind = case.collection.profile, case.operation, bool(queries[0].text)
        if is_local:  # start-up takes nearly all of its time
            queries = queries[:1]
        elif kind not in self._warm_operations:
            self._warm_operations.add(kind)
            getattr(self._interfaces[HTTP], case.operation)(name, queries[-1])
        operation = getattr(self._interfaces[interface_name], case.operation)
        return measure_operations([partial(operation, name, query) for query in queries])
