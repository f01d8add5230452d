"""Adding a stored image again, and changing the labels of images and regions."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from shapeseek.imaging.synthetic import generate_defect
from tests.clients import assert_problem, assert_status
from tests.images import draw_block

COLLECTION_URL = "/v1/collections/c"
FRAME, MASK = generate_defect("pit", 1)
EMPTY_MASK = np.zeros_like(MASK)


def build_outlines(*labels):
    return [
        {"box": [10 + 40 * index, 10, 20, 20], "label": label} for index, label in enumerate(labels)
    ]


def get_region_values(image, field):
    return [region[field] for region in image["regions"]]


def relabel_image(api, label):
    return assert_status(api.patch(f"{COLLECTION_URL}/images/a", json={"label": label}))


def test_add_stored_image_with_new_fields_applies_them(api):
    api.create_collection("shapes")
    first = api.add(draw_block(9, 9), id="a", document="d", label="old", metadata={"x": 1, "y": 1})
    fields = {"document": "e", "label": "new", "metadata": {"y": 2}}
    image = assert_status(
        api.send_form(f"{COLLECTION_URL}/images", image=draw_block(9, 9), id="a", **fields)
    )
    assert image["document"] == "e"
    assert image["label"] == "new"
    assert image["metadata"] == {"x": 1, "y": 2}
    assert get_region_values(image, "id") == get_region_values(first, "id")
    assert api.search_ids(image=draw_block(9, 9), filter={"label": "new", "y": 2}) == ["a"]


def test_add_stored_image_without_id_applies_metadata_of_another_type(sqlite_client):
    sqlite_client.create_collection("shapes")
    sqlite_client.add(draw_block(9, 9), metadata={"checked": 1})
    image = assert_status(
        sqlite_client.send_form(
            f"{COLLECTION_URL}/images", image=draw_block(9, 9), metadata={"checked": True}
        )
    )
    assert image["metadata"]["checked"] is True


def test_add_stored_image_with_same_or_omitted_fields_writes_nothing(sqlite_client):
    sqlite_client.create_collection("shapes")
    fields = {"document": "d", "label": "gear", "metadata": {"x": 1}}
    sqlite_client.add(draw_block(9, 9), id="a", **fields)
    revision = sqlite_client.service.get_collection("c").revision
    assert_status(
        sqlite_client.send_form(
            f"{COLLECTION_URL}/images", image=draw_block(9, 9), id="a", **fields
        )
    )
    image = assert_status(
        sqlite_client.send_form(f"{COLLECTION_URL}/images", image=draw_block(9, 9), id="a")
    )
    assert {name: image[name] for name in fields} == fields
    assert sqlite_client.service.get_collection("c").revision == revision


def test_add_stored_image_concurrently_keeps_every_metadata_field(api):
    api.create_collection("shapes")
    api.add(draw_block(9, 9), id="a")

    def add_field(name):
        assert_status(
            api.send_form(
                f"{COLLECTION_URL}/images", image=draw_block(9, 9), id="a", metadata={name: 1}
            )
        )

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_field, "uvwxyz"))
    assert assert_status(api.get(f"{COLLECTION_URL}/images/a"))["metadata"] == dict.fromkeys(
        "uvwxyz", 1
    )


@pytest.mark.parametrize("width", [9, 30], ids=["same content", "other content"])
def test_put_image_keeps_omitted_fields_and_replaces_given_ones(sqlite_client, width):
    sqlite_client.create_collection("shapes")
    fields = {"document": "d", "label": "gear", "metadata": {"x": 1}}
    sqlite_client.add(draw_block(9, 9), id="a", **fields)
    image = assert_status(
        sqlite_client.send_form(f"{COLLECTION_URL}/images/a", "PUT", image=draw_block(9, width))
    )
    assert {name: image[name] for name in fields} == fields
    image = assert_status(
        sqlite_client.send_form(
            f"{COLLECTION_URL}/images/a", "PUT", image=draw_block(9, width), metadata={"y": 2}
        )
    )
    assert image["metadata"] == {"y": 2}


def test_put_mask_on_good_image_drops_good_label(sqlite_client):
    sqlite_client.create_collection("defects")
    sqlite_client.add(FRAME, id="a", label="good")
    response = sqlite_client.send_form(f"{COLLECTION_URL}/images/a", "PUT", image=FRAME, mask=MASK)
    assert assert_status(response)["label"] is None


@pytest.mark.parametrize(
    ("old_label", "annotation", "new_label", "expected"),
    [
        ("pit", ["pit", "pit"], "crack", ["crack", "crack"]),
        ("pit", ["pit", "pit"], None, [None, None]),
        (None, ["pit", "pit"], "crack", ["crack", "crack"]),
        (None, ["pit", "pit"], None, ["pit", "pit"]),
        ("pit", ["pit", "stain"], "crack", ["crack", "stain"]),
        (None, ["pit", "stain"], "crack", ["pit", "stain"]),
        (None, ["pit", "stain"], "good", ["good", "good"]),
    ],
)
def test_relabel_annotated_image_relabels_regions_of_its_class(
    sqlite_client, old_label, annotation, new_label, expected
):
    sqlite_client.create_collection("defects")
    sqlite_client.add(FRAME, id="a", label=old_label or "", outlines=build_outlines(*annotation))
    assert get_region_values(relabel_image(sqlite_client, new_label), "label") == expected
    hits = sqlite_client.search_hits(image=FRAME, mask=MASK, group_by="region")
    assert {hit["label"] for hit in hits} == set(expected)


def test_relabel_image_keeps_region_label_set_by_user(sqlite_client):
    sqlite_client.create_collection("defects")
    image = sqlite_client.add(FRAME, id="a", label="pit", outlines=build_outlines("pit", "pit"))
    assert_status(
        sqlite_client.patch(
            f"{COLLECTION_URL}/regions/{image['regions'][0]['id']}", json={"label": "stain"}
        )
    )
    assert get_region_values(relabel_image(sqlite_client, "crack"), "label") == ["stain", "crack"]


@pytest.mark.parametrize("is_bulk", [False, True])
def test_remove_region_label_of_labeled_image_makes_region_unlabeled(api, is_bulk):
    api.create_collection("defects")
    image = api.add(FRAME, id="a", label="pit", outlines=build_outlines("pit", None))
    region_id = image["regions"][0]["id"]
    if is_bulk:
        assert_status(
            api.patch(f"{COLLECTION_URL}/regions", json={"ids": [region_id], "label": None})
        )
    else:
        assert_status(api.patch(f"{COLLECTION_URL}/regions/{region_id}", json={"label": None}))
    page = assert_status(api.get(f"{COLLECTION_URL}/regions", params={"filter": '{"label": null}'}))
    assert get_region_values(page, "id") == [region_id]
    job = api.wait_for_job(assert_status(api.post(f"{COLLECTION_URL}/clusters"), 202))
    assert job["result"]["total"] == 1
    assert get_region_values(relabel_image(api, "crack"), "label") == [None, "crack"]


def test_remove_region_label_of_unlabeled_image_inherits_later_label(sqlite_client):
    sqlite_client.create_collection("defects")
    [region] = sqlite_client.add(FRAME, id="a", mask=MASK)["regions"]
    for label in ("stain", None):
        assert_status(
            sqlite_client.patch(f"{COLLECTION_URL}/regions/{region['id']}", json={"label": label})
        )
    assert get_region_values(relabel_image(sqlite_client, "pit"), "label") == ["pit"]


@pytest.mark.parametrize("fields", [{"label": "ok"}, {"mask": EMPTY_MASK}], ids=["label", "mask"])
def test_add_good_image_stores_it_whole_under_good_label(sqlite_client, fields):
    sqlite_client.create_collection("defects", good_label="ok")
    image = sqlite_client.add(FRAME, id="a", **fields)
    assert image["label"] == "ok"
    assert get_region_values(image, "box") == [[0, 0, 200, 200]]
    repeated = assert_status(
        sqlite_client.send_form(f"{COLLECTION_URL}/images", image=FRAME, id="a", **fields)
    )
    assert get_region_values(repeated, "id") == get_region_values(image, "id")


def test_add_empty_mask_with_defect_label_is_refused(sqlite_client):
    sqlite_client.create_collection("defects")
    response = sqlite_client.send_form(
        f"{COLLECTION_URL}/images", image=FRAME, mask=EMPTY_MASK, label="pit"
    )
    assert "'pit'" in assert_problem(response, 422, "empty-mask")


@pytest.mark.parametrize("id", ["a", ""], ids=["with id", "without id"])
@pytest.mark.parametrize(("stored_split", "split"), [(False, True), (True, False)])
def test_add_good_image_stored_with_other_split_is_no_conflict(
    sqlite_client, id, stored_split, split
):
    sqlite_client.create_collection("defects")
    sqlite_client.add(FRAME, id="a", split=stored_split)
    image = assert_status(
        sqlite_client.send_form(
            f"{COLLECTION_URL}/images", image=FRAME, id=id, label="good", split=split
        )
    )
    assert image["id"] == "a"
    assert get_region_values(image, "kind") == ["picture"]


def test_relabel_unmasked_image_to_good_and_back_segments_it_again(api):
    api.create_collection("defects")
    original = api.add(FRAME, id="a")
    assert set(get_region_values(original, "kind")) == {"found"}
    assert api.search_hits(image=FRAME)[0]["box"] != [0, 0, 200, 200]
    good = relabel_image(api, "good")
    assert [hit["box"] for hit in api.search_hits(image=FRAME, group_by="region")] == [
        [0, 0, 200, 200]
    ]
    assert not set(get_region_values(good, "id")) & set(get_region_values(original, "id"))
    defective = relabel_image(api, "pit")
    assert get_region_values(defective, "box") == get_region_values(original, "box")
    assert set(get_region_values(defective, "label")) == {"pit"}


def test_relabel_to_good_keeps_regions_that_a_user_labeled(sqlite_client):
    sqlite_client.create_collection("defects")
    region = sqlite_client.add(FRAME, id="a")["regions"][0]
    assert_status(
        sqlite_client.patch(f"{COLLECTION_URL}/regions/{region['id']}", json={"label": "pit"})
    )
    stored_region = relabel_image(sqlite_client, "good")["regions"][0]
    assert stored_region["id"] == region["id"]
    assert stored_region["label"] == "pit"


def test_relabel_to_good_in_frozen_collection_keeps_voting_regions(sqlite_client):
    sqlite_client.create_collection("defects")
    image = sqlite_client.add(FRAME, id="a", label="pit")
    assert_status(sqlite_client.patch(COLLECTION_URL, json={"frozen": True}))
    assert get_region_values(relabel_image(sqlite_client, "good"), "id") == get_region_values(
        image, "id"
    )
