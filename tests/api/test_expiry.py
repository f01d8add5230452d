"""`max_unlabelled` and `max_unlabelled_days` expire only the frames that `classify` stored."""

import pytest

from shapeseek.extraction.pipeline import ImageInput
from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_defect
from shapeseek.services.collections.ingestion import ImageAttributes, add_image
from shapeseek.services.collections.retention import expire_images
from shapeseek.storage import tables
from tests.clients import assert_status

COLLECTION_URL = "/v1/collections/c"
FRAMES = [encode_png(generate_defect("pit", seed, 64)[0]) for seed in range(4)]


@pytest.fixture
def api(start, database_url):
    return start(database_url=database_url, background=False)


def store_frame(api, index, **fields):
    source = ImageInput(FRAMES[index])
    return add_image(
        api.service, "c", source, str(index), ImageAttributes(**fields), expirable=True
    )[1]


def list_ids_after_expiry(api):
    expire_images(api.service, api.service.get_collection("c"))
    return [image["id"] for image in assert_status(api.get(f"{COLLECTION_URL}/images"))["images"]]


def backdate_images(api):
    with api.service.database.begin_write() as connection:
        connection.execute(tables.images.update().values(created=1.0))


@pytest.mark.parametrize("limit", ["max_unlabelled", "max_unlabelled_days"])
def test_expire_images_keeps_unlabeled_images_that_a_user_added(api, limit):
    api.create_collection("defects", **{limit: 1})
    api.add(FRAMES[0], id="a")
    api.add(FRAMES[1], id="b")
    backdate_images(api)
    assert list_ids_after_expiry(api) == ["a", "b"]


def test_expire_images_counts_only_classified_frames(api):
    api.create_collection("defects", max_unlabelled=2)
    for index in range(3):
        store_frame(api, index)
    api.add(FRAMES[3], id="a")
    assert list_ids_after_expiry(api) == ["1", "2", "a"]


def test_expire_images_keeps_frames_that_a_user_added_or_ever_labeled(api):
    api.create_collection("defects", max_unlabelled_days=1)
    frames = [store_frame(api, index) for index in range(4)]
    assert_status(api.send_form(f"{COLLECTION_URL}/images", image=FRAMES[0]))
    for label in ("pit", None):
        assert_status(api.patch(f"{COLLECTION_URL}/images/1", json={"label": label}))
        assert_status(
            api.patch(
                f"{COLLECTION_URL}/regions/{frames[2]['regions'][0]['id']}", json={"label": label}
            )
        )
    backdate_images(api)
    assert list_ids_after_expiry(api) == ["0", "1", "2"]


def test_store_frame_that_a_user_added_leaves_it_unchanged(api):
    api.create_collection("defects", max_unlabelled_days=1)
    api.add(FRAMES[0], id="0", metadata={"model": "X200"})
    assert store_frame(api, 0, metadata={"model": 3})["metadata"] == {"model": "X200"}
    backdate_images(api)
    assert list_ids_after_expiry(api) == ["0"]
