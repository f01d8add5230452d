"""Inspecting the pages of a file with one version of an anomaly model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shapeseek.cache.anomaly_cache import ModelVersion
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.features.registry import NEURAL, get_descriptor_spec
from shapeseek.learning.anomaly import DEPTHS, Defect, FrameScore, PreparedFrame
from shapeseek.replies.classification import Status
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.inspection.frames import prepare_page
from shapeseek.services.inspection.settings import InspectionSettings
from shapeseek.services.inspection.state import get_active_version
from shapeseek.storage.repositories.collections import Collection


class PageInspection(NamedTuple):
    page: int
    frame: PreparedFrame
    score: FrameScore
    defects: list[Defect]  # most anomalous first. Empty only for a pass

    @property
    def status(self) -> Status:
        if self.score.invalid_reason:
            return "invalid"
        return "defective" if self.defects else "good"


def get_active_model(service: ServiceContext, collection: Collection) -> ModelVersion | None:
    version = get_active_version(collection)
    return service.model_cache.anomaly_cache.get_version(collection, version) if version else None


def preload_anomaly_model(service: ServiceContext, collection: Collection) -> None:
    if model := get_active_model(service, collection):
        pretrained = service.extractor.embedder.require_model(get_encoder_spec(model), wait=False)
        pretrained.get_patch_encoder(DEPTHS, is_bulk=False)


def get_encoder_spec(model: ModelVersion) -> DescriptorSpec:
    return get_descriptor_spec(NEURAL.name, model.info["encoder"])


def get_threshold(model: ModelVersion) -> float:
    return float(model.info["calibration"]["threshold"])


def inspect_pages(
    service: ServiceContext, model: ModelVersion, data: bytes, pages: Sequence[int] | None = None
) -> Iterator[PageInspection]:
    """Inspect `pages`, by default all. Raises ModelUnavailableError without the encoder."""
    settings = InspectionSettings.model_validate(model.info["settings"])
    spec = get_encoder_spec(model)
    detector = model.weights.detector
    page_numbers = sorted(set(pages or [1]))
    for page_number in page_numbers:
        frame, page_count = prepare_page(service, data, page_number, settings)
        if not pages and page_number < page_count:
            page_numbers.append(page_number + 1)
        score = detector.score_frame(service.extractor.embedder.encode_query_frame(spec, frame))
        defects = detector.find_defects(
            frame, score, get_threshold(model), settings.min_defect_area
        )
        yield PageInspection(page_number, frame, score, defects)
