"""Ranking and classifying defects, and ranking shapes."""

import cv2
import numpy as np
import pytest

from shapeseek.imaging.synthetic import DEFECT_CLASSES, generate_defect
from tests.clients import assert_problem, assert_status, wait_until

COLLECTION_URL = "/v1/collections/c"


def populate_collection(api, kinds=DEFECT_CLASSES, count=8, labeled=True, masked=True, **settings):
    api.create_collection("defects", **settings)
    for kind in kinds:
        for seed in range(count):
            image, mask = generate_defect(kind, seed)
            fields = {"label": kind} if labeled else {}
            api.add(image, id=f"{kind} {seed}", **fields, **({"mask": mask} if masked else {}))
    api.wait_until_idle()


def classify_image(api, image, mask=None, **fields):
    fields |= {} if mask is None else {"mask": mask}
    return assert_status(api.send_form(f"{COLLECTION_URL}/classify", image=image, **fields))


def create_surface(seed, shape=(200, 200)):
    random = np.random.default_rng(seed)
    grain = cv2.blur(random.normal(0, 14, shape), (1, 9)) + random.normal(0, 2, shape)
    return (grain + np.linspace(110, 140, shape[1])).astype(np.uint8)


def test_search_with_changed_exposure_returns_same_hits(sqlite_client):
    populate_collection(sqlite_client)
    image, mask = generate_defect("stain", 50)
    orders = [
        sqlite_client.search_ids(image=np.rint(image * gain).astype(np.uint8), mask=mask, k=8)
        for gain in (1, 0.6, 1.4)
    ]
    assert all(id.startswith("stain") for id in orders[0])
    assert all(set(order) == set(orders[0]) and order[0] == orders[0][0] for order in orders)
    assert (
        sqlite_client.search_hits(
            image=generate_defect("pit", 3)[0], mask=generate_defect("pit", 3)[1]
        )[0]["id"]
        == "pit 3"
    )


@pytest.mark.parametrize("direction", [True, False])
def test_search_with_direction_setting_weighs_orientation(sqlite_client, direction):
    sqlite_client.create_collection("defects", direction=direction)
    image, mask = generate_defect("scratch", 1)
    sqlite_client.add(np.rot90(image).copy(), mask=np.rot90(mask).copy(), id="the same, across")
    sqlite_client.add(
        generate_defect("scratch", 2)[0], mask=generate_defect("scratch", 2)[1], id="another, along"
    )
    assert sqlite_client.search_ids(image=image, mask=mask)[0] == (
        "another, along" if direction else "the same, across"
    )


def test_search_with_color_images_matches_tint(sqlite_client):
    def create_tinted_defect(seed, tint):
        image, mask = generate_defect("stain", seed)
        return {
            "image": (image[..., None] * np.where(mask[..., None], tint, 1)).astype(np.uint8),
            "mask": mask,
        }

    sqlite_client.create_collection("defects")
    for seed in range(14):
        sqlite_client.add(
            **create_tinted_defect(seed, [1.2, 0.92, 0.9] if seed % 2 else [0.85, 1.05, 1.15]),
            label=seed % 2,
        )
    sqlite_client.wait_until_idle()
    assert [
        hit["label"]
        for hit in sqlite_client.search_hits(**create_tinted_defect(50, [1.2, 0.92, 0.9]), k=5)
    ] == ["1"] * 5


@pytest.mark.parametrize("kind", DEFECT_CLASSES)
def test_add_image_without_mask_outlines_detected_defect(sqlite_client, kind):
    sqlite_client.create_collection("defects")
    image, mask = generate_defect(kind, 1)
    [region] = sqlite_client.add(image)["regions"]
    outlined = np.zeros_like(mask)
    for ring in region["outline"]:
        cv2.fillPoly(outlined, [np.int32(ring).reshape(-1, 2)], 255)
    assert region["kind"] == "found"
    assert np.count_nonzero(outlined & mask) > 0.4 * np.count_nonzero(outlined | mask)


def test_classify_line_scan_strip_locates_small_defects(sqlite_client):
    populate_collection(sqlite_client, masked=False)
    strip = create_surface(0, (256, 4096))
    assert classify_image(sqlite_client, strip)["status"] == "unknown"
    strip[100:103, 3000:3003] = strip[20:24, 500:502] = 40
    boxes = sorted(region["box"] for region in classify_image(sqlite_client, strip)["regions"])
    assert np.abs(np.subtract(boxes, [[500, 20, 2, 4], [3000, 100, 3, 3]])).max() <= 2


def test_classify_with_masks_labels_known_and_flags_novel_defects(api):
    populate_collection(api, DEFECT_CLASSES[:3])
    for kind in DEFECT_CLASSES[:3]:
        [region] = classify_image(api, *generate_defect(kind, 50))["regions"]
        assert region["label"] == kind
        assert len(region["neighbours"]) == 5
        assert region["confidence"] > 0.8
        assert region["novelty"] < 1.5
    [unseen] = classify_image(api, *generate_defect("crack", 50))["regions"]
    assert unseen["novel"]
    assert unseen["novelty"] > 1.5
    assert classify_image(api, create_surface(1))["status"] == "unknown"
    assert (
        classify_image(api, create_surface(1), np.zeros((200, 200), np.uint8))["status"] == "good"
    )


def test_classify_without_labels_fails_until_good_label_is_set(sqlite_client):
    populate_collection(sqlite_client, ["pit"], labeled=False, good_label="fine")
    assert_problem(
        sqlite_client.send_form(f"{COLLECTION_URL}/classify", image=generate_defect("pit", 50)[0]),
        409,
        "no-labels",
    )
    ids = [
        region["id"]
        for region in assert_status(sqlite_client.get(f"{COLLECTION_URL}/regions"))["regions"]
    ]
    assert (
        assert_status(
            sqlite_client.patch(f"{COLLECTION_URL}/regions", json={"ids": ids, "label": "fine"})
        )["relabelled"]
        == 8
    )
    assert not classify_image(sqlite_client, *generate_defect("pit", 3))["defect"]


def test_classify_after_relabeling_uses_new_label_unless_frozen(api):
    populate_collection(api, count=3)

    def relabel_and_classify(label):
        assert_status(api.patch(f"{COLLECTION_URL}/images/pit 0", json={"label": label}))
        return classify_image(api, *generate_defect("pit", 0))["regions"][0]["label"]

    assert relabel_and_classify("dent") == "dent"
    version = assert_status(api.patch(COLLECTION_URL, json={"frozen": True}))["model"]
    assert relabel_and_classify("hole") == "dent"
    api.add(generate_defect("pit", 60)[0], mask=generate_defect("pit", 60)[1], label="new")
    response = classify_image(api, *generate_defect("pit", 60))
    assert response["regions"][0]["label"] != "new"
    assert response["model"] == version
    assert_status(api.patch(COLLECTION_URL, json={"frozen": False}))
    assert relabel_and_classify("hole") == "hole"


def test_classify_batch_with_store_respects_retention_limits(api):
    populate_collection(api, count=2, masked=False, max_unlabelled=2)
    frames = (
        generate_defect("stain", 50)[0],
        b"broken",
        create_surface(1),
        generate_defect("pit", 50)[0],
    )
    results = assert_status(
        api.send_form(f"{COLLECTION_URL}/classify-batch", image=frames, store=True)
    )["results"]
    assert [result.get("defect") for result in results] == [True, None, True, True]
    assert results[1]["error"]["code"] == "not-a-picture"
    stored = assert_status(api.get(f"{COLLECTION_URL}/images/{results[3]['stored'][0]}"))
    assert (stored["label"]) is None
    assert stored["metadata"]["predicted"] == ["pit"]
    assert wait_until(lambda: assert_status(api.get(COLLECTION_URL))["images"] == 8 + 2)
    assert_status(api.patch(COLLECTION_URL, json={"max_unlabelled_days": 1e-9}))
    assert wait_until(lambda: assert_status(api.get(COLLECTION_URL))["images"] == 8)


def test_analysis_jobs_find_wrong_label_and_class_clusters(sqlite_client):
    populate_collection(sqlite_client)
    assert_status(sqlite_client.patch(f"{COLLECTION_URL}/images/pit 0", json={"label": "stain"}))
    label_issues = sqlite_client.wait_for_job(
        assert_status(sqlite_client.post(f"{COLLECTION_URL}/doubts"), 202)
    )["result"]["doubts"]
    assert [(label_issue["id"], label_issue["suggested"]) for label_issue in label_issues] == [
        ("pit 0", "pit")
    ]
    kinds = {}
    for kind in DEFECT_CLASSES:
        for seed in range(20, 24):
            kinds[
                sqlite_client.add(
                    generate_defect(kind, seed)[0], mask=generate_defect(kind, seed)[1]
                )["regions"][0]["id"]
            ] = kind
    clusters = sqlite_client.wait_for_job(
        assert_status(sqlite_client.post(f"{COLLECTION_URL}/clusters?count=4"), 202)
    )["result"]["clusters"]
    assert sorted([kinds[id] for id in cluster["regions"]] for cluster in clusters) == [
        [kind] * 4 for kind in sorted(DEFECT_CLASSES)
    ]


def test_search_with_relevance_feedback_reorders_classes(sqlite_client):
    populate_collection(sqlite_client, labeled=False)

    def search_other_classes(**examples):
        return [
            id.split()[0]
            for id in sqlite_client.search_ids(k=32, **examples)
            if not id.startswith("pit")
        ]

    second = search_other_classes(like="pit 0")[0]
    assert search_other_classes(like="pit 0", unlike=(f"{second} 0", f"{second} 1"))[0] != second
    assert set(search_other_classes(like=("pit 0", "crack 0", "crack 1"))[:6]) == {"crack"}


def create_silhouette(seed, wobble=0):
    random = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 200)
    shifts = np.random.default_rng(wobble).normal(0, 0.15, 6) * bool(wobble)
    waves = (
        random.normal(0, 0.16) * np.cos(n * angles + random.uniform(0, 6) + shifts[n - 2])
        for n in range(2, 8)
    )
    points = 160 + 80 * np.exp(sum(waves) / 1.4)[:, None] * np.stack(
        [np.cos(angles), np.sin(angles)], axis=1
    )
    return cv2.fillPoly(np.zeros((320, 320), np.uint8), [np.int32(points)], 255)


def test_search_shapes_under_transforms_returns_same_class(sqlite_client):
    sqlite_client.create_collection("shapes")
    for wobbles in ((1, 2), (3, 4)):  # in two batches, so that the second model builds on the first
        for seed in range(6):
            for wobble in wobbles:
                sqlite_client.add(create_silhouette(seed, wobble), label=seed)
        sqlite_client.wait_until_idle()
    for seed in range(6):
        matrix = cv2.getRotationMatrix2D((160, 160), 70 * seed + 20, 0.6)
        query = 255 - cv2.warpAffine(create_silhouette(seed), matrix, (320, 320))[:, ::-1]
        assert [hit["label"] for hit in sqlite_client.search_hits(image=query, k=4)] == [
            str(seed)
        ] * 4


def test_classify_unmasked_frames_with_masked_examples_labels_them(sqlite_client):
    """The masks are drawn wide, as people draw them, so no found outline is like one."""
    sqlite_client.create_collection("defects")
    for kind in DEFECT_CLASSES:
        for seed in range(10):
            image, mask = generate_defect(kind, seed)
            wide = cv2.dilate(np.uint8(mask > 0) * 255, np.ones((15, 15), np.uint8))
            sqlite_client.add(image, mask=wide, label=kind, id=f"{kind} {seed}")
    sqlite_client.wait_until_idle()
    queries = [
        (kind, generate_defect(kind, seed)[0]) for kind in DEFECT_CLASSES for seed in range(50, 54)
    ]
    predictions = [
        (kind, classify_image(sqlite_client, image)["regions"][0]) for kind, image in queries
    ]
    assert (
        sum(
            prediction["label"] == kind and not prediction["novel"]
            for kind, prediction in predictions
        )
        >= 14
    )

    assert_status(sqlite_client.patch(COLLECTION_URL, json={"frozen": True}))
    frame = generate_defect("pit", 50)[0]
    nearest = classify_image(sqlite_client, frame)["regions"][0]["neighbours"][0]["id"]
    assert_status(sqlite_client.delete(f"{COLLECTION_URL}/images/{nearest}"), 204)
    assert nearest not in [
        hit["id"] for hit in classify_image(sqlite_client, frame)["regions"][0]["neighbours"]
    ]
    assert_status(sqlite_client.patch(COLLECTION_URL, json={"frozen": False}))
    sqlite_client.add(frame, label="inclusion")
    assert classify_image(sqlite_client, frame)["regions"][0]["label"] == "inclusion"
