"""The demo's inspection line: generated good frames, a few defects, and three new frames."""

from contextlib import suppress

from shapeseek.core.errors import ConflictError
from shapeseek.extraction.pipeline import ImageInput
from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_defect, generate_good_frame
from shapeseek.ranking.query import QueryInput
from shapeseek.replies import Verdict
from shapeseek.services.classification.classifier import classify_images
from shapeseek.services.classification.options import ClassifyOptions
from shapeseek.services.collections.ingestion import ImageAttributes, add_image
from shapeseek.services.collections.management import NewCollection, create_collection
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.training.trainer import retrain_model

COLLECTION_NAME = "demo-line"
_FRAME_COUNTS = {"good": 16, "pit": 4, "scratch": 4}
_QUERY_SEED = 100


def _generate_frame(label: str, seed: int) -> bytes:
    pixels = generate_good_frame(seed) if label == "good" else generate_defect(label, seed)[0]
    return encode_png(pixels)


def index_line_frames(service: ServiceContext) -> int:
    """Add the frames that are missing, and return their count.

    The server trains the anomaly model later, so that the demo never waits for a download.
    """

    def add_frame(sample: tuple[str, int]) -> None:
        label, seed = sample
        source = ImageInput(_generate_frame(label, seed))
        attributes = ImageAttributes(label=label)
        with suppress(ConflictError):  # the user has replaced it
            add_image(service, COLLECTION_NAME, source, f"{label}-{seed}", attributes)

    with suppress(ConflictError):
        create_collection(service, NewCollection(name=COLLECTION_NAME, profile="defects"))
    samples = [(label, seed) for label, count in _FRAME_COUNTS.items() for seed in range(count)]
    service.workers.map_concurrently(add_frame, samples)
    retrain_model(service, service.get_collection(COLLECTION_NAME).key)
    return len(samples)


def inspect_new_frames(service: ServiceContext) -> dict[str, Verdict]:
    """Return the verdict on one new frame of each class."""
    return {
        label: classify_images(
            service,
            COLLECTION_NAME,
            [QueryInput(_generate_frame(label, _QUERY_SEED))],
            ClassifyOptions(),
        )
        for label in _FRAME_COUNTS
    }
