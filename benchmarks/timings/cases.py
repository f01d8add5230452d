"""The operations that are timed. Nothing is created or loaded until a selected case needs it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from benchmarks.datasets import Sample
from benchmarks.timings import lower_bounds
from benchmarks.timings.inputs import LARGE_IMAGE_SIZE, LONG_PDF_PAGE_COUNT, Inputs, Pdf
from benchmarks.timings.interfaces import Query
from shapeseek.core.profile import Profile

HTTP = "HTTP"
CLIENT = "Client"
REMOTE_CLI = "CLI --url"
LOCAL_CLI = "CLI --data"
_ALL_INTERFACES = HTTP, CLIENT, REMOTE_CLI, LOCAL_CLI
# A remote import returns before training ends, so it does not compare with the others.
_ADDING_INTERFACES = HTTP, CLIENT, LOCAL_CLI

ADD_SHEETS = "Add sheets"
ADD_DEFECTS = "Add defects with masks"
SEARCH_SHEETS = "Search by an uploaded sheet"
SEARCH_DEFECTS = "Search by an uploaded defect"
SEARCH_TEXT = "Search by a short text"
SHORT_TEXTS = "a gear", "a flowchart", "a circuit diagram", "a bottle", "an exploded view"
SHEET_DATASET = "utility-sheets", 40
DEFECT_DATASET = "steel-masked", 100
_LONG_TEXT = (
    " with a housing, a shaft that extends through the housing, a seal between the shaft and the "
    "housing, a spring that presses on the seal, and a flange with six bolts,"
) * 5
_FEW_FRAME_COUNT = 8
_MANY_FRAME_COUNT = 300


@dataclass(frozen=True)
class AddCase:
    """Fills a new collection. Times are for one sample, and include all background work."""

    name: str
    collection_name: str
    profile: Profile
    list_samples: Callable[[], Sequence[Sample]]
    measure_passes: Callable[[Path], float]  # the forward passes of one sample, in CPU seconds
    interfaces: Sequence[str] = (HTTP,)


@dataclass(frozen=True)
class QueryCase:
    name: str
    operation: Literal["search", "classify"]
    collection: AddCase
    list_queries: Callable[[], Sequence[Query]]
    measure_passes: Callable[[Path], float] | None  # None if the query needs no model
    interfaces: Sequence[str] = (HTTP,)


type Case = AddCase | QueryCase


def list_cases(inputs: Inputs) -> list[Case]:
    sheets = _create_sheets_case(inputs)
    return [
        sheets,
        *_generate_drawing_cases(inputs, sheets),
        *_generate_document_cases(inputs, sheets),
        *_generate_defect_cases(inputs),
        *_generate_frame_cases(inputs),
    ]


def _create_sheets_case(inputs: Inputs) -> AddCase:
    split = inputs.load_split(*SHEET_DATASET)
    samples = [Sample(image_path=sheet.image_path, source=sheet.source) for sheet in split.indexed]
    return AddCase(
        ADD_SHEETS,
        "sheets",
        "drawings",
        lambda: samples,
        lower_bounds.measure_drawing_passes,
        (HTTP, LOCAL_CLI),
    )


def _generate_drawing_cases(inputs: Inputs, sheets: AddCase) -> Iterator[Case]:
    paths = [sample.image_path for sample in inputs.load_split(*SHEET_DATASET).queries]
    yield QueryCase(
        SEARCH_SHEETS,
        "search",
        sheets,
        lambda: [Query(image=path) for path in paths],
        lower_bounds.measure_drawing_passes,
        _ALL_INTERFACES,
    )
    portrait_size = LARGE_IMAGE_SIZE[::-1]
    yield QueryCase(
        "Search by a 12-megapixel scan",
        "search",
        sheets,
        lambda: [Query(image=path) for path in inputs.resize_images(paths[:3], portrait_size)],
        lower_bounds.measure_drawing_passes,
    )
    stored_queries = [Query(like=str(index)) for index in range(len(paths))]
    yield QueryCase("Search by a stored sheet", "search", sheets, lambda: stored_queries, None)
    for name, suffix, interfaces in (
        (SEARCH_TEXT, "", _ALL_INTERFACES),
        ("Search by a long text", _LONG_TEXT, (HTTP,)),
    ):
        queries = [Query(text=text + suffix) for text in SHORT_TEXTS]
        yield QueryCase(
            name,
            "search",
            sheets,
            queries.copy,
            lambda _: lower_bounds.measure_text_pass(),
            interfaces,
        )


def _generate_document_cases(inputs: Inputs, sheets: AddCase) -> Iterator[Case]:
    def create_cases(
        description: str, name: str, get_pdf: Callable[[], Pdf], interfaces: Sequence[str]
    ) -> Iterator[Case]:
        def measure_passes(path: Path) -> float:
            return lower_bounds.measure_drawing_passes(path, get_pdf().drawing_page_numbers)

        collection = AddCase(
            f"Add a {description}",
            name,
            "drawings",
            lambda: [Sample(image_path=get_pdf().path, source="document")],
            measure_passes,
            [interface for interface in interfaces if interface in _ADDING_INTERFACES],
        )
        yield collection
        yield QueryCase(
            f"Search by a {description}",
            "search",
            sheets,
            lambda: [Query(image=get_pdf().path, group_by="document")],
            measure_passes,
            interfaces,
        )
        yield QueryCase(
            f"Search by a stored {description}",
            "search",
            collection,
            lambda: [Query(like="document", group_by="document")] * 2,
            None,
        )

    get_page = partial(inputs.extract_page, "EP3023867A2", 8)
    yield from create_cases("1-page PDF", "page", get_page, _ALL_INTERFACES)
    get_patent = partial(inputs.get_patent_pdf, "USD888152")
    yield from create_cases("scanned 8-page patent PDF", "patent", get_patent, (HTTP,))
    description = f"{LONG_PDF_PAGE_COUNT}-page PDF"
    yield from create_cases(description, "long", lambda: inputs.long_pdf, (HTTP,))


def _generate_defect_cases(inputs: Inputs) -> Iterator[Case]:
    def measure_passes(_: Path) -> float:
        return lower_bounds.measure_defect_pass()

    split = inputs.load_split(*DEFECT_DATASET)
    defects = AddCase(
        ADD_DEFECTS, "defects", "defects", split.indexed.copy, measure_passes, (HTTP, CLIENT)
    )
    queries = [Query(image=sample.image_path, mask=sample.mask_path) for sample in split.queries]
    yield defects
    yield QueryCase(SEARCH_DEFECTS, "search", defects, queries.copy, measure_passes)
    name = "Classify a defect with its mask"
    yield QueryCase(name, "classify", defects, queries.copy, measure_passes)


def _generate_frame_cases(inputs: Inputs) -> Iterator[Case]:
    def create_training_case(
        description: str, count: int, size: tuple[int, int] | None, interfaces: Sequence[str]
    ) -> AddCase:
        list_samples = partial(inputs.create_good_frames, count, size)
        name = f"Train on {count} good {description}s"
        collection_name = f"{description.replace(' ', '-')}-{count}"
        measure_passes = lower_bounds.measure_frame_passes
        return AddCase(name, collection_name, "defects", list_samples, measure_passes, interfaces)

    def create_inspection_case(
        description: str,
        collection: AddCase,
        list_paths: Callable[[], Sequence[Path]],
        interfaces: Sequence[str] = (HTTP,),
        *,
        heatmap: bool = False,
    ) -> QueryCase:
        return QueryCase(
            f"Inspect a {description}" + (", with a heatmap" if heatmap else ""),
            "classify",
            collection,
            lambda: [Query(image=path, heatmap=heatmap) for path in list_paths()],
            lower_bounds.measure_frame_passes,
            interfaces,
        )

    small = "512-pixel frame"
    list_small = inputs.test_frames.copy
    few = create_training_case(small, _FEW_FRAME_COUNT, None, _ADDING_INTERFACES)
    yield few
    yield create_inspection_case(small, few, list_small, _ALL_INTERFACES)
    yield create_inspection_case(small, few, list_small, (HTTP, REMOTE_CLI), heatmap=True)
    many = create_training_case(small, _MANY_FRAME_COUNT, None, (HTTP,))
    yield many
    yield create_inspection_case(f"{small} after {_MANY_FRAME_COUNT} good ones", many, list_small)

    large = "12-megapixel frame"
    list_large = partial(inputs.resize_images, inputs.test_frames[:2], LARGE_IMAGE_SIZE)
    large_frames = create_training_case(large, _FEW_FRAME_COUNT, LARGE_IMAGE_SIZE, (HTTP,))
    yield large_frames
    yield create_inspection_case(large, large_frames, list_large, (HTTP, CLIENT))
    yield create_inspection_case(large, large_frames, list_large, heatmap=True)
