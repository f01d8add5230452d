"""Numba compiles a kernel again for each new argument type, which would delay a request."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from shapeseek.background.warmup import warm_up_worker
from shapeseek.core.arrays import _LazyKernel
from shapeseek.core.limits import Limits
from shapeseek.extraction.pipeline import ImageInput, extract_pages
from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_drawing
from shapeseek.profiles.descriptor_config import get_profile_specs
from shapeseek.profiles.profile_config import get_profile_config


def get_compiled_signatures():
    return {
        (value.__module__, value.__name__, str(signature))
        for name, module in list(sys.modules.items())
        if name.startswith("shapeseek.")
        for value in vars(module).values()
        if isinstance(value, _LazyKernel)
        for signature in value.dispatcher.signatures
    }


def collect_signatures():
    """Return the compiled signatures after the warm-up, and after extracting other drawings."""
    warm_up_worker(0)
    after_warmup = get_compiled_signatures()
    drawing = generate_drawing("gear", 1)
    hatching = np.where(np.indices((900, 900)).sum(axis=0) % 12 < 2, 0, 255).astype(np.uint8)
    descriptors = [(spec.name, spec.params) for spec in get_profile_specs("drawings")]
    options = get_profile_config("drawings").extraction
    for pixels in (drawing, ~drawing, drawing > 0, hatching):
        extract_pages(ImageInput(encode_png(pixels)), options, descriptors, Limits(), [1])
    return after_warmup, get_compiled_signatures()


def test_extraction_after_warmup_compiles_no_kernel():
    # In this process, kernels that earlier tests compiled would count as warmed up.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        after_warmup, after_extraction = executor.submit(collect_signatures).result()
    assert after_warmup
    assert after_extraction - after_warmup == set()
