"""Preparing a page for the patch encoder, in a worker."""

from shapeseek.extraction.embedder import get_neural_params
from shapeseek.extraction.frames import PreparedPage, decode_frame
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.learning.anomaly import FEATURE_VERSION
from shapeseek.services.context.originals import compute_digest
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.inspection.settings import InspectionSettings


def compute_feature_signature(spec: DescriptorSpec, settings: InspectionSettings) -> str:
    """One page has the same features under one signature. `spec` names the encoder."""
    fields = settings.serialize()
    areas = fields["region_of_interest"], fields["ignore_mask"]
    return compute_digest(FEATURE_VERSION, get_neural_params(spec).model, areas)


def prepare_page(
    service: ServiceContext,
    data: bytes,
    page_number: int,
    settings: InspectionSettings,
    *,
    bulk: bool = False,
) -> PreparedPage:
    limits = service.settings.limits
    limits.check_bytes(len(data))
    arguments = data, page_number, settings.region_of_interest, settings.ignore_mask, limits
    return service.workers.run(
        service.settings.page_seconds, decode_frame, *arguments, bulk=bulk, stage="prepare-frame"
    )
