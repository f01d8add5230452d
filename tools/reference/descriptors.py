"""The reference of the descriptor registry."""

from collections.abc import Iterator
from itertools import groupby

from shapeseek.features.descriptor import Descriptor
from shapeseek.features.registry import ALL_DESCRIPTORS, DESCRIPTORS, get_descriptor_spec
from tools.reference.markdown import format_table, format_value

_HEADER = ["Name", "Description", "Profile", "Length", "Distance", "Parameters", "Version"]


def generate_blocks() -> Iterator[str]:
    yield "# Descriptor reference"
    yield (
        "Descriptors are grouped by source. Lengths are for the default parameters shown. "
        "[Descriptors](../descriptors.md) gives the conventions and citations."
    )
    descriptors = sorted(ALL_DESCRIPTORS.values(), key=lambda descriptor: descriptor.source)
    for source, group in groupby(descriptors, key=lambda descriptor: descriptor.source):
        yield f"## {source}"
        yield format_table(_HEADER, map(_build_row, group))


def _build_row(descriptor: Descriptor) -> list[str]:
    length = ""
    distance = ""
    parameters = {}
    # The length and parameters of any other descriptor depend on its pretrained model.
    if descriptor.name in DESCRIPTORS:
        spec = get_descriptor_spec(descriptor.name)
        parameters = spec.params.model_dump(mode="json")
        if descriptor.is_vector:
            length = f"{spec.length:,}" + (", sparse" if descriptor.is_sparse else "")
    if descriptor.is_vector:
        distance = "custom" if descriptor.match else descriptor.metric.upper()
    return [
        format_value(descriptor.name),
        descriptor.summary,
        descriptor.profile,
        length,
        distance,
        ", ".join(f"`{name}`: {format_value(value)}" for name, value in parameters.items()),
        str(descriptor.version),
    ]
