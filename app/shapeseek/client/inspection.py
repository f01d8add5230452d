"""The operations on a collection that run an inspection line."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from os import PathLike
from typing import Any, Literal, TypedDict, Unpack, cast

from shapeseek.client.connection import Connection
from shapeseek.client.forms import Example, build_form_parts, build_query_parts, encode_json
from shapeseek.client.image_encoding import ImageSource
from shapeseek.client.jobs import Job, ProgressCallback
from shapeseek.client.options import Filter, RankingOptions
from shapeseek.core.errors import InvalidInputError
from shapeseek.replies import Verdict
from shapeseek.replies.evaluation import InspectionEvaluation
from shapeseek.replies.models import ModelComparison, ModelView
from shapeseek.replies.monitoring import DriftReport


class FrameError(TypedDict):
    """The result for an unreadable image. It has no `status`, so it cannot be taken for a pass."""

    error: dict[str, Any]  # with `code`, `detail` and `advice`


class InspectionOperations:
    """A base class of `Collection`."""

    _connection: Connection
    _path: str

    def _call(self, method: str, subpath: str = "", **request: Any) -> Any:
        return self._connection.request_json(method, self._path + subpath, **request)

    def classify_batch(
        self,
        images: Iterable[ImageSource | Example],
        *,
        batch_size: int = 8,
        store: bool = False,
        document: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        heatmap: bool = False,
        **options: Unpack[RankingOptions],
    ) -> list[Verdict | FrameError]:
        """Return a result for each of `images`, in order, sending `batch_size` in each request.

        The other arguments are those of `classify`, and apply to every image.
        """
        if isinstance(images, str | bytes | PathLike):
            message = "`images` is one image, not a sequence."
            raise InvalidInputError("no-pictures", message, "Call `classify`.")
        fields = {"store": store, "document": document, "metadata": metadata, "heatmap": heatmap}
        option_parts = build_form_parts({**fields, **options})
        results: list[Verdict | FrameError] = []
        for batch in batched(images, batch_size):
            form = build_query_parts({"image": batch}, {}) + option_parts
            response = self._call("POST", "/classify-batch", files=form, is_idempotent=not store)
            results += response["results"]
        return results

    def list_models(self) -> list[ModelView]:
        """The retained versions of the anomaly model, newest first."""
        return cast(list[ModelView], self._call("GET", "/models")["models"])

    def pin_model(self, version: int | None) -> None:
        """Inspect with `version`, whatever is trained later. None returns to the newest."""
        self._call("PATCH", "", json={"pinned_model": version}, is_idempotent=True)

    def roll_back_model(self) -> ModelView:
        """Pin the version before the active one, and return it."""
        return cast(ModelView, self._call("POST", "/models/rollback"))

    def compare_models(self, versions: Sequence[int], limit: int = 100) -> ModelComparison:
        """Inspect at most `limit` labeled frames with each of `versions`."""
        body = {"versions": list(versions), "limit": limit}
        response = self._call("POST", "/models/compare", json=body, is_idempotent=True)
        return cast(ModelComparison, response)

    def delete_model(self, version: int) -> None:
        """Delete a version that is neither the newest nor pinned."""
        self._call("DELETE", f"/models/{version:d}")

    def evaluate_inspection(self, progress: ProgressCallback | None = None) -> InspectionEvaluation:
        """Cross-validate the anomaly model on the labeled frames, and wait for the result."""
        started = self._call("POST", "/evaluations", json={"inspection": True})
        result = Job(self._connection, started).wait(progress)
        return cast(InspectionEvaluation, result["inspection"])

    def get_drift(self) -> DriftReport:
        """Compare the frames that the answering process classified last with the good frames."""
        return cast(DriftReport, self._call("GET", "/drift"))

    def export_results(
        self,
        file: str | PathLike[str],
        format: Literal["csv", "coco"] = "csv",
        filter: Filter = None,
    ) -> None:
        """Write labels and stored predictions to `file`. `coco` is a zip file with the images."""
        text = filter if filter is None or isinstance(filter, str) else encode_json(filter)
        query = {"format": format, "filter": text}
        self._connection.download_file(f"{self._path}/export", file, params=query)
