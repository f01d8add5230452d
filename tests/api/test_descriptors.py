"""Descriptors through the API: fitted state, symmetries, the ratio test and visualizations."""

import base64

import numpy as np
import pytest

from shapeseek.features.registry import DESCRIPTORS
from shapeseek.imaging.synthetic import (
    DEFECT_CLASSES,
    DRAWING_GENERATORS,
    generate_defect,
    generate_drawing,
)
from tests.clients import assert_problem, assert_status
from tests.images import convert_to_drawing, draw_block, draw_star

COLLECTION_URL = "/v1/collections/c"
NAMES = [name for name, descriptor in DESCRIPTORS.items() if descriptor.is_vector]


def test_descriptors_in_describe_and_search_find_the_identical_image(sqlite_client):
    sqlite_client.create_collection("drawings", descriptors=NAMES)
    images = {kind: generate_drawing(kind, 1, 400) for kind in DRAWING_GENERATORS}
    for kind, image in images.items():
        sqlite_client.add(image, id=kind)
    lengths = {row["name"]: row["length"] for row in sqlite_client.wait_until_idle()["descriptors"]}
    for name in set(NAMES) - {"tint"}:  # `tint` is zero for hits gray image
        assert len(sqlite_client.describe(images["gear"], name)[0]["vector"]) == lengths[name]
        first, second = sqlite_client.search_hits(image=images["gear"], descriptor=name, k=2)
        assert first["id"] == "gear", name
        assert first["distance"] == pytest.approx(0, abs=1e-5), name
        assert second["distance"] > 1e-4, name


def test_fitted_state_until_frozen_follows_the_collection(api):
    def add_defects(seeds):
        for image, mask in (
            generate_defect(kind, seed) for kind in DEFECT_CLASSES for seed in seeds
        ):
            api.add(image, mask=mask)
        return api.wait_until_idle()["model"]

    def describe_defects(seeds):
        samples = (generate_defect(kind, seed) for kind in DEFECT_CLASSES for seed in seeds)
        return np.array(
            [
                api.describe(image, "ccm-haralick", mask=mask, collection="c")[0]["vector"]
                for image, mask in samples
            ]
        )

    api.create_collection(
        "defects",
        descriptors=[{"name": "ccm-haralick", "params": {"features": ["entropy", "contrast"]}}],
    )
    first = add_defects(range(2))
    assert np.cov(describe_defects(range(2)).T, bias=True) == pytest.approx(np.eye(2), abs=1e-4)
    frozen = assert_status(api.patch(COLLECTION_URL, json={"frozen": True}))["model"]
    assert first > 0
    assert frozen > first
    assert add_defects([2]) == frozen
    assert (
        assert_status(api.send_form(f"{COLLECTION_URL}/search", image=draw_block(9, 9)))["model"]
        == frozen
    )
    assert_problem(api.patch(COLLECTION_URL, json={"descriptors": ["cch"]}), 409, "frozen")
    assert_status(api.patch(COLLECTION_URL, json={"frozen": False}))
    assert api.wait_until_idle()["model"] > frozen
    assert np.cov(describe_defects(range(3)).T, bias=True) == pytest.approx(np.eye(2), abs=1e-4)
    image, mask = generate_defect("pit", 0)
    assert api.search_hits(image=image, mask=mask)[0]["distance"] == pytest.approx(0, abs=1e-5)


def test_search_with_turns_or_mirror_matches_transformed_drawing(sqlite_client):
    sqlite_client.create_collection("drawings", descriptors=["lph-8dc", "lph-4dnc", "ssd"])
    sqlite_client.add(convert_to_drawing(draw_star((0, 90, 225, 270), 3)))

    def get_distance(angles, **options):
        return sqlite_client.search_hits(
            image=convert_to_drawing(draw_star(angles, 3)), descriptor="lph-8dc", **options
        )[0]["distance"]

    rotated_90 = (90, 180, 315, 0)
    assert get_distance(rotated_90) > 0
    assert get_distance(rotated_90, turns=90) == 0
    rotated_45 = (45, 135, 270, 315)
    assert get_distance(rotated_45, turns=90) > 0
    assert get_distance(rotated_45, turns=45) == 0
    reflected = (180, 90, 315, 270)
    assert get_distance(reflected, turns=45) > 0
    assert get_distance(reflected, mirror=True) == 0
    for descriptor, message in (("lph-4dnc", "45 degrees"), ("ssd", "turns or mirrors")):
        response = sqlite_client.send_form(
            f"{COLLECTION_URL}/search", image=draw_block(9, 9), descriptor=descriptor, turns=45
        )
        assert message in assert_problem(response, 422, "invalid-request")


def test_search_with_ratio_truncates_hits(sqlite_client):
    sqlite_client.create_collection("shapes", descriptors=["cch"])
    for width in (10, 14, 20, 28, 40):
        sqlite_client.add(draw_block(10, width), id=width)
    hits = sqlite_client.search_hits(like=10, descriptor="cch")
    ratio = hits[2]["distance"] / hits[0]["distance"]
    assert sqlite_client.search_ids(like=10, descriptor="cch", ratio=ratio * 1.01) == [
        "14",
        "20",
        "28",
    ]
    assert sqlite_client.search_ids(like=10, descriptor="cch", ratio=ratio * 0.99, offset=1) == [
        "20"
    ]


def test_describe_with_picture_option_returns_png(sqlite_client):
    [region] = sqlite_client.describe(draw_block(9, 30), "ccm1", picture=True)
    assert base64.b64decode(region["picture"].removeprefix("data:image/png;base64,")).startswith(
        b"\x89PNG"
    )
    assert_problem(
        sqlite_client.send_form(
            "/v1/describe", image=draw_block(9, 9), descriptor="eh", picture=True
        ),
        422,
        "invalid-request",
    )
