"""The options of `classify`."""

from typing import Any

from pydantic import Field

from shapeseek.core.errors import InvalidInputError
from shapeseek.core.types import Id, Metadata, RequestModel
from shapeseek.features.descriptor import Metric
from shapeseek.learning.calibration import DEFAULT_NEIGHBOR_COUNT


class ClassifyOptions(RequestModel):
    k: int = Field(default=DEFAULT_NEIGHBOR_COUNT, ge=1, le=100)
    """The number of neighbors that vote."""
    descriptor: str | None = None
    """Vote by this descriptor's distance alone."""
    metric: Metric | None = None
    """With `descriptor`: overrides its default metric."""
    filter: dict[str, Any] | None = None
    """A JSON filter that restricts which regions vote."""
    own_document: bool = True
    """With false, a stored example's own document does not vote."""
    store: bool = False
    """Store each upload, unlabeled, with the prediction in its metadata, for review."""
    document: Id | None = None
    """The `document` of the uploads that `store` stores."""
    id: Id | None = None
    """The id that `store` stores a single upload under, such as a serial number."""
    metadata: Metadata | None = None
    """A JSON object that `store` stores with each upload, beside the prediction."""
    heatmap: bool = False
    """Add the anomaly scores of the whole frame, as a 16-bit PNG."""

    def check_id(self, image_count: int) -> None:
        if self.store and self.id is not None and image_count > 1:
            message = f"`id` names one image, but there are {image_count}."
            raise InvalidInputError("invalid-request", message, "Send one request for each.")
