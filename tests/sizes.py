"""The sizes of the quick and the full form of each long test, and the report of its results."""

import os

_FULL_FRACTION = float(os.environ.get("SHAPESEEK_TEST_FULL") or 0)
IS_QUICK_RUN = not _FULL_FRACTION


def get_size(*, quick, full):
    """Return `full` scaled by SHAPESEEK_TEST_FULL, but at least `quick`."""
    return max(quick, round(full * _FULL_FRACTION))


def print_report(title, statistics):
    """Print a table, which `pytest -s` shows."""
    print(f"\n{title}")
    for name, value in statistics.items():
        print(f"  {name:48} {value:>12}")
