"""The same operations through HTTP, the Python client and the CLI."""

import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from benchmarks.datasets import Sample
from benchmarks.server import CLI_COMMAND, UPLOAD_THREADS, Server
from shapeseek.client import Client, Item
from shapeseek.core.profile import Profile


@dataclass(frozen=True, kw_only=True)
class Query:
    image: Path | None = None
    mask: Path | None = None
    like: str | None = None
    text: str | None = None
    group_by: str = "image"
    heatmap: bool = False

    def read_files(self) -> dict[str, bytes]:
        paths = {"image": self.image, "mask": self.mask}
        return {field: path.read_bytes() for field, path in paths.items() if path}


class Interface(Protocol):
    def add_samples(self, name: str, profile: Profile, samples: Sequence[Sample]) -> None:
        """Create collection `name`, with indexes as ids, and wait for its background work."""

    def search(self, name: str, query: Query) -> None: ...
    def classify(self, name: str, query: Query) -> None: ...


@dataclass(frozen=True)
class HttpInterface:
    server: Server

    def add_samples(self, name: str, profile: Profile, samples: Sequence[Sample]) -> None:
        def add_sample(index: int, sample: Sample) -> None:
            fields = {"id": str(index), "document": sample.source, "label": sample.label}
            path = f"collections/{name}/images"
            self.server.request_json("POST", path, data=fields, files=sample.read_files())

        self.server.create_collection(name, profile)
        with ThreadPoolExecutor(UPLOAD_THREADS) as executor:
            list(executor.map(add_sample, range(len(samples)), samples))
        self.server.wait_until_idle(name)

    def search(self, name: str, query: Query) -> None:
        fields = {"like": query.like, "text": query.text, "group_by": query.group_by}
        data = {field: value for field, value in fields.items() if value}
        path = f"collections/{name}/search"
        self.server.request_json("POST", path, data=data, files=query.read_files())

    def classify(self, name: str, query: Query) -> None:
        path = f"collections/{name}/classify"
        data = {"heatmap": query.heatmap}
        self.server.request_json("POST", path, data=data, files=query.read_files())


@dataclass(frozen=True)
class ClientInterface:
    client: Client

    def add_samples(self, name: str, profile: Profile, samples: Sequence[Sample]) -> None:
        collection = self.client.create_collection(name, profile)
        collection.add_many(
            Item(
                sample.image_path,
                mask=sample.mask_path,
                id=str(index),
                document=sample.source,
                label=sample.label or None,
            )
            for index, sample in enumerate(samples)
        )
        collection.settle()

    def search(self, name: str, query: Query) -> None:
        self.client.collection(name).search(
            *filter(None, [query.image]),
            mask=query.mask,
            like=query.like or (),
            text=query.text,
            group_by=query.group_by,
        )

    def classify(self, name: str, query: Query) -> None:
        assert query.image
        self.client.collection(name).classify(query.image, mask=query.mask, heatmap=query.heatmap)


@dataclass(frozen=True)
class CliInterface:
    """Each operation starts a process. `target_options` name a server or a data directory."""

    target_options: Sequence[str]
    output_directory: Path

    def add_samples(self, name: str, profile: Profile, samples: Sequence[Sample]) -> None:
        directory = self.output_directory / name
        for index, sample in enumerate(samples):
            path = directory / sample.label / f"{index}{sample.image_path.suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            sample.image_path.copy(path)
        _run_command("import", name, directory, "--profile", profile, *self.target_options)

    def search(self, name: str, query: Query) -> None:
        options = {"mask": query.mask, "like": query.like, "text": query.text}
        arguments = [f"--{option}={value}" for option, value in options.items() if value]
        arguments += [f"--group-by={query.group_by}", *self.target_options]
        _run_command("search", name, *filter(None, [query.image]), *arguments)

    def classify(self, name: str, query: Query) -> None:
        assert query.image
        options = {"mask": query.mask, "heatmap": query.heatmap and self.output_directory}
        arguments = [f"--{option}={value}" for option, value in options.items() if value]
        _run_command("classify", name, query.image, *arguments, *self.target_options)


def _run_command(*arguments: str | Path) -> None:
    process = subprocess.run([*CLI_COMMAND, *arguments], capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{arguments} exited with {process.returncode}: {process.stderr}")
