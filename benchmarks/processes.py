"""Memory and CPU usage of a process, from Linux's /proc."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path


def get_memory_bytes(pid: int | str = "self", field: str = "VmRSS") -> int:
    """Return `field` of /proc/<pid>/status in bytes."""
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.partition(f"{field}:")[2].split()[0])


def get_cpu_seconds(pid: int) -> float:
    """Return the CPU time of process `pid` and of its descendants, running or terminated."""
    ticks = {}
    children = defaultdict(list)
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # the process exited after the directory was listed
            fields = path.read_text().rpartition(")")[2].split()
            process_id = int(path.parent.name)
            children[int(fields[1])].append(process_id)
            ticks[process_id] = sum(map(int, fields[11:15]))  # utime, stime, cutime, cstime

    def sum_ticks(root_pid: int) -> int:
        return ticks[root_pid] + sum(map(sum_ticks, children[root_pid]))

    return sum_ticks(pid) / os.sysconf("SC_CLK_TCK")
