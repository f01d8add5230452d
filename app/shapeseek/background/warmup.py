"""Run every kernel once, so that no request waits for the compiler or its cache."""

from typing import TYPE_CHECKING, get_args

import numpy as np

from shapeseek.core.arrays import ONE, count_bits
from shapeseek.core.limits import Limits
from shapeseek.core.types import Profile
from shapeseek.extraction.pipeline import ImageInput, extract_pages
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.features.registry import DESCRIPTORS
from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_drawing
from shapeseek.profiles.profile_config import get_profile_config

if TYPE_CHECKING:
    from shapeseek.services.context.service_context import ServiceContext


def create_warmup_image() -> ImageInput:
    """Return a drawing with a dashed line and a small hole, so that the cleanup kernels run."""
    pixels = generate_drawing("truss", 0, 240, 2)
    pixels[20, 20:200] = np.resize([0] * 8 + [255] * 4, 180)
    pixels[30:35, 30:35] = 0
    pixels[32, 32] = 255
    return ImageInput(encode_png(pixels))


def preload_workers() -> None:
    """Do only what every image needs: import this module, and initialize Numba."""
    count_bits(ONE)


def warm_up_worker(worker_index: int) -> None:
    """Run every descriptor. Odd workers go in reverse, so that workers share the compilation."""
    step = -1 if worker_index % 2 else 1
    descriptors = [(descriptor.name, descriptor.params()) for descriptor in DESCRIPTORS.values()]
    for profile in get_args(Profile)[::step]:
        options = get_profile_config(profile).extraction
        extract_pages(create_warmup_image(), options, descriptors[::step], Limits(), [1])


def warm_up_server(service: ServiceContext) -> None:
    """Run the distance and ranking kernels, which execute in the server's own process."""
    # Workers import this module, but never FAISS.
    from shapeseek.index.factory import create_index, warm_up_indexes
    from shapeseek.ranking.query import QueryInput
    from shapeseek.services.search.comparison import compare_images

    warm_up_indexes()
    for descriptor in DESCRIPTORS.values():
        if not descriptor.is_vector:
            continue
        spec = DescriptorSpec(descriptor, descriptor.params())
        vector = spec.pack(np.zeros(spec.length))
        index = create_index(spec)
        index.add([vector])
        index.compute_distances(vector, spec.descriptor.metric, np.zeros(1, np.int64))
    for profile in get_args(Profile):
        compare_images(service, [QueryInput(create_warmup_image().data)] * 2, profile, None)
