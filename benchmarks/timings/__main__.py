"""Time the operations that users wait for, and print a Markdown table.

Only public interfaces are timed: the HTTP API, the Python client and the CLI. Rows that add or
train give the time per file, including embedding and training. The lower bound is the CPU time of
decoding the input, plus the model's forward passes over it.
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Iterable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks.datasets import get_data_directory
from benchmarks.server import Server, start_server
from benchmarks.timings import cases
from benchmarks.timings.inputs import Inputs
from benchmarks.timings.interfaces import ClientInterface, CliInterface, HttpInterface, Interface
from benchmarks.timings.runner import CaseRunner, Timing, measure_lower_bound, measure_operations
from shapeseek.client import Client

_HEADER = "Operation", "Interface", "Elapsed", "CPU", "Lower bound", "CPU / bound"
_WARM_UP_COUNT = 5  # images: one for every worker, and enough for an anomaly model


def format_duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"


def print_cells(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_timing(operation: str, interface: str, timing: Timing, bound: float | None) -> None:
    gap = [format_duration(bound), f"{timing.cpu_seconds / bound:.1f}"] if bound else ["", ""]
    print_cells([operation, interface, *map(format_duration, timing), *gap])


def create_interfaces(server: Server, client: Client, directory: Path) -> dict[str, Interface]:
    """`--data` gets a directory without a server, which would take over its work."""
    return {
        cases.HTTP: HttpInterface(server),
        cases.CLIENT: ClientInterface(client),
        cases.REMOTE_CLI: CliInterface(["--url", str(server.base_url)], directory),
        cases.LOCAL_CLI: CliInterface(["--data", str(directory / "cli-data")], directory),
    }


def print_case_timings(rows: list[tuple[cases.Case, str]], inputs: Inputs, directory: Path) -> None:
    with start_server(directory / "server-data") as server, Client(str(server.base_url)) as client:
        interfaces = create_interfaces(server, client, directory)
        # A server loads each model once, which is not part of the adding rates.
        add_samples = interfaces[cases.HTTP].add_samples
        sheets = inputs.load_split("office-pages", _WARM_UP_COUNT).indexed
        add_samples("warm-sheets", "drawings", sheets)
        add_samples("warm-frames", "defects", inputs.create_good_frames(_WARM_UP_COUNT))
        runner = CaseRunner(interfaces)
        for case, interface in rows:
            timing = runner.measure_case(case, interface)
            print_timing(case.name, interface, timing, measure_lower_bound(case))


def print_peer_timings(inputs: Inputs) -> None:
    """Each model is already loaded."""
    if not (find_spec("torch") and find_spec("transformers")):
        print("Skipping --peer: it requires `torch` and `transformers`.", file=sys.stderr)
        return
    # Imported here because PyTorch is optional.
    from benchmarks.peers import Dinov2Peer, Siglip2Peer

    for peer_type in (Dinov2Peer, Siglip2Peer):
        peer = peer_type()
        for dataset, add_operation, search_operation in (
            (cases.DEFECT_DATASET, cases.ADD_DEFECTS, cases.SEARCH_DEFECTS),
            (cases.SHEET_DATASET, cases.ADD_SHEETS, cases.SEARCH_SHEETS),
        ):
            images, queries = (
                [sample.image_path.read_bytes() for sample in samples]
                for samples in inputs.load_split(*dataset)
            )
            total = measure_operations([partial(peer.index_images, images)])
            timing = Timing(*(seconds / len(images) for seconds in total))
            print_timing(add_operation, peer.name, timing, None)
            timing = measure_operations([partial(peer.search_image, image) for image in queries])
            print_timing(search_operation, peer.name, timing, None)
        if isinstance(peer, Siglip2Peer):
            searches = [partial(peer.search_text, text) for text in cases.SHORT_TEXTS]
            print_timing(cases.SEARCH_TEXT, peer.name, measure_operations(searches), None)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.timings", description=__doc__)
    parser.add_argument("--data", type=Path, help="datasets (default: SHAPESEEK_TEST_DATA)")
    parser.add_argument(
        "--rows",
        type=partial(re.compile, flags=re.IGNORECASE),
        default="",
        metavar="REGEX",
        help="only the rows whose 'OPERATION, INTERFACE' matches, as in 'PDF.*HTTP'",
    )
    parser.add_argument("--list", action="store_true", help="print the rows, and time nothing")
    parser.add_argument("--peer", action="store_true", help="also time DINOv2 and SigLIP2")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        inputs = Inputs(arguments.data or get_data_directory(), directory)
        rows = [
            (case, interface)
            for case in cases.list_cases(inputs)
            for interface in case.interfaces
            if arguments.rows.search(f"{case.name}, {interface}")
        ]
        if not rows:
            parser.error(f"--rows {arguments.rows.pattern!r} matches no row. See --list.")
        if arguments.list:
            print(*(f"{case.name}, {interface}" for case, interface in rows), sep="\n")
            return
        print_cells(_HEADER)
        print_cells(["---"] * len(_HEADER))
        print_case_timings(rows, inputs, directory)
        if arguments.peer:
            print_peer_timings(inputs)


if __name__ == "__main__":
    main()
