"""The real default models, which are downloaded into the developer's own cache."""

from contextlib import closing

import pytest

from shapeseek.core.errors import ModelUnavailableError
from shapeseek.imaging.synthetic import (
    DEFECT_CLASSES,
    DRAWING_GENERATORS,
    generate_defect,
    generate_drawing,
)
from shapeseek.inference.model_source import DINOV2_SMALL, SIGLIP2_BASE
from shapeseek.inference.model_store import PretrainedModel

_INSTALL_TIMEOUT_SECONDS = 300


def install_or_skip(model_name):
    with closing(PretrainedModel(model_name, 1)) as model:
        try:
            model.install(_INSTALL_TIMEOUT_SECONDS)
        except ModelUnavailableError as error:
            pytest.skip(error.cause)


def test_default_defects_collection_finds_the_class_by_embedding_alone(start):
    install_or_skip(DINOV2_SMALL)
    api = start(neural=True)
    api.create_collection("defects")
    for kind in DEFECT_CLASSES:
        for seed in range(2):
            image, mask = generate_defect(kind, seed)
            api.add(image, mask=mask, label=kind)
    assert api.wait_until_idle()["warnings"] == []
    for kind in DEFECT_CLASSES:
        image, mask = generate_defect(kind, 9)
        assert api.search_hits(image=image, mask=mask, descriptor="neural")[0]["label"] == kind


def test_default_drawings_collection_finds_drawings_by_text_without_metadata(start):
    install_or_skip(SIGLIP2_BASE)
    api = start(neural=True)
    api.create_collection("drawings")
    for kind in DRAWING_GENERATORS:
        for seed in range(3):
            api.add(generate_drawing(kind, seed), label=kind)
    assert api.wait_until_idle()["warnings"] == []
    for kind in DRAWING_GENERATORS:
        assert api.search_hits(text=f"a {kind}")[0]["label"] == kind
