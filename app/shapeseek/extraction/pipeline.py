"""Decoding, segmenting and describing a file. `extract_pages` runs in worker processes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import batched
from math import ceil
from typing import Any, Literal, NamedTuple, TypedDict

from shapeseek.core.errors import InvalidInputError, ModelUnavailableError
from shapeseek.core.limits import Limits
from shapeseek.extraction.embedder import Embedder, make_model_warning
from shapeseek.extraction.worker_pool import WorkerPool
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.features.neural.preprocessing import shares_page_input
from shapeseek.features.params import DescriptorParams
from shapeseek.features.region_context import RegionContext
from shapeseek.features.registry import ALL_DESCRIPTORS, NEURAL
from shapeseek.imaging.box import Box
from shapeseek.imaging.defect_detection import trace_outline
from shapeseek.imaging.io.decode import ImageFile
from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.io.text_layer import attach_text_layer
from shapeseek.imaging.run_length import Runs, create_box_runs
from shapeseek.imaging.segmentation import (
    ImagingConfig,
    Region,
    get_region_box,
    label_figures,
    segment_page,
)
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.replies import ResponseWarning

# Each task carries the whole file, so their count is bounded. Small tasks let queries run between
# them.
_MAX_TASK_COUNT = 32
_MIN_PAGES_PER_TASK = 4


@dataclass(frozen=True)
class ImageInput:
    data: bytes
    mask: bytes | None = None
    segmentation: SegmentationOptions = field(default_factory=SegmentationOptions)
    # By page: the defects that the anomaly model found, instead of the classical detector's.
    detections: Mapping[int, Sequence[Runs]] = field(default_factory=dict)


class ExtractionOptions(NamedTuple):
    imaging: ImagingConfig
    splits_queries: bool = True  # False if a query page is compared whole, without its figures
    direction: bool = True  # the collection's setting: False rotates each defect upright
    is_query: bool = False  # a query, which is not stored
    visualize: bool = False  # also render the first descriptor's visualization
    defers_embedding: bool = False  # leave neural vectors empty, for the embedding queue


class ExtractedRegion(NamedTuple):
    page: int
    index_on_page: int
    box: Box
    kind: str
    is_whole: bool
    label: str | None
    metadata: dict[str, Any]
    vectors: dict[str, bytes]  # by signature
    model_inputs: dict[str, bytes]  # of the neural vectors that are still empty, by signature
    outline: list[list[int]] | None  # of a detected defect
    visualization: bytes | None  # of the first descriptor, as a PNG


class SkippedPage(TypedDict):
    page: int
    reason: Literal["text", "blank"]


@dataclass
class ExtractionResult:
    media_type: str
    page_count: int
    regions: list[ExtractedRegion]
    skipped: list[SkippedPage]
    warnings: list[ResponseWarning] = field(default_factory=list)


@dataclass(frozen=True)
class FeatureExtractor:
    workers: WorkerPool
    limits: Limits
    page_timeout_seconds: float
    embedder: Embedder

    def extract(
        self, source: ImageInput, options: ExtractionOptions, specs: Sequence[DescriptorSpec]
    ) -> ExtractionResult:
        """Compute `specs` for the regions of `source`, distributing its pages over the workers."""
        self.limits.check_bytes(len(source.data))
        descriptor_params = [(spec.name, spec.params) for spec in specs]

        def run_task(pages: Sequence[int]) -> ExtractionResult:
            arguments = source, options, descriptor_params, self.limits, pages
            timeout_seconds = self.page_timeout_seconds * len(pages)
            return self.workers.run(
                timeout_seconds,
                extract_pages,
                *arguments,
                bulk=not options.is_query,
                stage="extract-pages",
            )

        requested_pages = sorted(set(source.segmentation.pages or ()))
        result = run_task(requested_pages[:1] or [1])  # also returns the page count
        remaining_pages = (requested_pages or range(1, result.page_count + 1))[1:]
        pages_per_task = max(ceil(len(remaining_pages) / _MAX_TASK_COUNT), _MIN_PAGES_PER_TASK)
        for task_result in self.workers.map_concurrently(
            run_task, list(batched(remaining_pages, pages_per_task))
        ):
            result.regions += task_result.regions
            result.skipped += task_result.skipped
        text_pages = [page["page"] for page in result.skipped if page["reason"] == "text"]
        if text_pages and not result.regions:  # a file with only text pages has none skipped
            segmentation = source.segmentation.model_copy(update={"pages": text_pages})
            blank_pages = [page for page in result.skipped if page["reason"] != "text"]
            return replace(
                self.extract(replace(source, segmentation=segmentation), options, specs),
                skipped=blank_pages,
            )
        if not result.regions:
            raise _make_blank_page_error(result, source.segmentation)
        for spec in specs:
            if spec.descriptor is NEURAL and not options.defers_embedding:
                self._embed_regions(result, spec, options.is_query)
        return result

    def _embed_regions(
        self, result: ExtractionResult, spec: DescriptorSpec, is_query: bool
    ) -> None:
        """Without the model, a query keeps its empty vectors and gets a warning."""
        inputs = [region.model_inputs.pop(spec.signature) for region in result.regions]
        try:
            vectors = self.embedder.embed_query(spec, inputs)
        except ModelUnavailableError as error:
            if not is_query:
                raise
            result.warnings.append(make_model_warning(error))
            return
        for region, vector in zip(result.regions, vectors, strict=True):
            region.vectors[spec.signature] = vector


@lru_cache(256)  # a spec caches its signature, which costs as much as a small descriptor
def _get_spec(name: str, params: DescriptorParams) -> DescriptorSpec:
    return DescriptorSpec(ALL_DESCRIPTORS[name], params)


def extract_pages(
    source: ImageInput,
    options: ExtractionOptions,
    descriptor_params: Sequence[tuple[str, DescriptorParams]],
    limits: Limits,
    pages: Sequence[int],
) -> ExtractionResult:
    imaging = options.imaging
    specs = [_get_spec(name, params) for name, params in descriptor_params]
    neural_specs = [spec for spec in specs if spec.descriptor is NEURAL]
    file = ImageFile(source.data, limits, is_color=imaging.is_color)
    is_multi_page = len(source.segmentation.pages or file) > 1
    if is_multi_page and (source.mask or source.segmentation.box or source.segmentation.outlines):
        raise InvalidInputError(
            "which-page",
            f"The file has {len(file)} pages, and a mask or box belongs to one.",
            "Set `page`.",
        )
    result = ExtractionResult(file.media_type, len(file), [], [])
    for page_number in pages:
        page = attach_text_layer(file.decode_page(page_number), source.data, limits)
        if page_number in source.detections:
            regions = [Region("found", runs) for runs in source.detections[page_number]]
            regions = regions or [Region("picture", create_box_runs(page.box))]
        else:
            regions = segment_page(page, imaging, source.segmentation, source.mask, limits)
        if not regions or (
            is_multi_page and not source.segmentation.pages and regions[0].kind == "text"
        ):
            result.skipped.append({"page": page_number, "reason": "text" if regions else "blank"})
            continue
        if not options.is_query or len(regions) > 1:  # labels decide how a split query is ranked
            regions = label_figures(regions)
        may_be_photograph = neural_specs and imaging.is_line_art and page.image.mode == "RGB"
        page_inputs: dict[str, bytes] = {}  # of the first region, which figures can share
        for index_on_page, region in enumerate(regions):
            context = RegionContext(
                region.runs,
                page.pixels if imaging.is_color else None,
                gray_page=page.gray if imaging.is_line_art and page.image.mode != "1" else None,
                color_page=page.pixels if may_be_photograph else None,
                quarter_rotations=region.quarter_rotations,
                is_query=options.is_query,
                is_partial_figure=region.kind == "figure" and not region.is_whole,
            )
            if not options.direction and context.image is not None:
                context = context.normalize_orientation()
            vectors = {
                spec.signature: b"" if spec.descriptor is NEURAL else spec.extract(context)
                for spec in specs
            }
            if page_inputs and shares_page_input(context, page.box):
                model_inputs = dict(page_inputs)
            else:
                model_inputs = {spec.signature: spec.extract(context) for spec in neural_specs}
                page_inputs = page_inputs or model_inputs
            visualize = specs[0].descriptor.visualize if options.visualize else None
            visualization = encode_png(visualize(context, specs[0].params)) if visualize else None
            result.regions.append(
                ExtractedRegion(
                    page=page_number,
                    index_on_page=index_on_page,
                    box=get_region_box(region, page),
                    kind=region.kind,
                    is_whole=region.is_whole,
                    label=region.label,
                    metadata=region.metadata,
                    vectors=vectors,
                    model_inputs=model_inputs,
                    outline=trace_outline(region.runs) if region.kind == "found" else None,
                    visualization=visualization,
                )
            )
    return result


def _make_blank_page_error(
    result: ExtractionResult, segmentation: SegmentationOptions
) -> InvalidInputError:
    if segmentation.box:
        return InvalidInputError(
            "blank-page", "The box is blank.", "Set `box` to an area with content."
        )
    subject_text = "The page is" if len(result.skipped) == 1 else "All of the pages are"
    return InvalidInputError("blank-page", f"{subject_text} blank.", "Send an image with content.")
