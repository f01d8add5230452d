"""The demo's two collections, and one search in them."""

from contextlib import suppress

import numpy as np

from shapeseek.core.errors import ConflictError
from shapeseek.core.profile import Profile
from shapeseek.extraction.pipeline import ImageInput
from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import (
    DEFECT_CLASSES,
    DRAWING_GENERATORS,
    generate_defect,
    generate_drawing,
)
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.ranking.query import QueryInput
from shapeseek.replies import Hit
from shapeseek.services.collections.ingestion import ImageAttributes, add_image
from shapeseek.services.collections.management import NewCollection, create_collection
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.search.options import SearchOptions
from shapeseek.services.search.search import run_search
from shapeseek.services.training.trainer import retrain_model

_SAMPLES_PER_KIND = 12
_CPC_CODES = {
    "gear": "F16H 55/17",
    "flowchart": "G06F 9/06",
    "truss": "E01D 6/00",
    "bottle": "B65D 1/02",
}
_FIRST_UNLABELED_SEED = 9  # defects from this seed on are left for the user to label


def _generate_sample(profile: Profile, kind: str, seed: int) -> tuple[ImageInput, ImageAttributes]:
    metadata = {"date": f"{2012 + seed}-06-01"}
    number = seed // 3 + 1
    if get_profile_config(profile).is_inspection:
        pixels, mask = generate_defect(kind, seed)
        label = kind if seed < _FIRST_UNLABELED_SEED else None
        attributes = ImageAttributes(document=f"coil-{number}", label=label, metadata=metadata)
        return ImageInput(encode_png(pixels), encode_png(mask)), attributes
    # Each kind's last sample is its first, rotated and smaller, for geometric verification.
    pixels = (
        generate_drawing(kind, seed)
        if seed < _SAMPLES_PER_KIND - 1
        else np.rot90(generate_drawing(kind, 0, 700, line_width=2))
    )
    metadata["class"] = _CPC_CODES[kind]
    attributes = ImageAttributes(document=f"{kind}-patent-{number}", label=kind, metadata=metadata)
    return ImageInput(encode_png(pixels)), attributes


def index_samples(service: ServiceContext) -> dict[str, int]:
    """Add the samples that are missing, and return each collection's count."""
    kinds_by_profile: dict[Profile, tuple[str, ...]] = {
        "drawings": tuple(DRAWING_GENERATORS),
        "defects": DEFECT_CLASSES,
    }

    def add_sample(sample: tuple[Profile, str, int]) -> None:
        profile, kind, seed = sample
        image_input, attributes = _generate_sample(profile, kind, seed)
        with suppress(ConflictError):  # the user has replaced it
            add_image(service, f"demo-{profile}", image_input, f"{kind}-{seed}", attributes)

    for profile, profile_kinds in kinds_by_profile.items():
        with suppress(ConflictError):
            create_collection(service, NewCollection(name=f"demo-{profile}", profile=profile))
        service.workers.map_concurrently(
            add_sample,
            [(profile, kind, seed) for kind in profile_kinds for seed in range(_SAMPLES_PER_KIND)],
        )
    for profile in kinds_by_profile:
        retrain_model(service, service.get_collection(f"demo-{profile}").key)
    return {
        f"demo-{profile}": len(profile_kinds) * _SAMPLES_PER_KIND
        for profile, profile_kinds in kinds_by_profile.items()
    }


def run_sample_search(service: ServiceContext) -> tuple[str, list[Hit]]:
    query = QueryInput(encode_png(generate_drawing("truss", 3, size=1200, line_width=5)))
    title = "The nearest drawings to truss-3, redrawn larger and with thicker lines:"
    return title, run_search(service, "demo-drawings", [query], SearchOptions(k=5))["hits"]
