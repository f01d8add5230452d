"""Worker and thread counts respect a container's CPU quota."""

import builtins
import io
import os

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from shapeseek.core.settings import Settings

V2_QUOTA = "/sys/fs/cgroup/cpu.max"
V1_QUOTA = "/sys/fs/cgroup/cpu/cpu.cfs_quota_us"
V1_PERIOD = "/sys/fs/cgroup/cpu/cpu.cfs_period_us"


def simulate_container(monkeypatch, cgroup_files, allowed_cpu_count=64):
    """Simulate a host with 64 CPUs, whose cgroup directory holds only `cgroup_files`."""
    real_open = builtins.open
    real_exists = os.path.exists

    def open_file(path, *arguments, **options):
        if path in cgroup_files:
            return io.StringIO(cgroup_files[path])
        return real_open(path, *arguments, **options)

    def check_exists(path):
        return path in cgroup_files if "/fs/cgroup/" in str(path) else real_exists(path)

    monkeypatch.setattr(builtins, "open", open_file)
    monkeypatch.setattr(os.path, "exists", check_exists)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    allowed_cpus = set(range(allowed_cpu_count))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: allowed_cpus, raising=False)


@pytest.mark.parametrize(
    ("cgroup_files", "allowed_cpu_count", "expected"),
    [
        ({V2_QUOTA: "250000 100000"}, 64, 3),
        ({V2_QUOTA: "10000 100000"}, 64, 1),
        ({V2_QUOTA: "max 100000"}, 64, 64),
        ({V2_QUOTA: "800000 100000"}, 4, 4),
        ({V1_QUOTA: "200000", V1_PERIOD: "100000"}, 64, 2),
        ({V1_QUOTA: "-1", V1_PERIOD: "100000"}, 64, 64),
    ],
)
def test_default_workers_in_container_equal_cpu_limit(
    monkeypatch, cgroup_files, allowed_cpu_count, expected
):
    simulate_container(monkeypatch, cgroup_files, allowed_cpu_count)
    assert Settings().workers == expected


@pytest.mark.parametrize(("thread_count", "expected"), [(3, 2), (1, 1)])
def test_service_in_container_only_shrinks_blas_pools(start, monkeypatch, thread_count, expected):
    simulate_container(monkeypatch, {V2_QUOTA: "200000 100000"})
    with threadpool_limits(thread_count):
        start(background=False)
        assert max(pool["num_threads"] for pool in threadpool_info()) == expected
