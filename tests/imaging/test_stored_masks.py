"""Masks stored by release 0.1, which read every mask as white on black."""

import numpy as np
import pytest

from shapeseek.extraction.pipeline import ImageInput
from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.imaging.synthetic import generate_defect
from shapeseek.services.collections.ingestion import add_image
from shapeseek.services.context.originals import compute_content_hashes
from shapeseek.storage import tables
from tests.clients import assert_status, wait_until
from tests.images import draw_block

IMAGE = generate_defect("pit", 1, 64)[0]


@pytest.mark.parametrize(
    "mask",
    [255 - draw_block(20, 30), 255 - draw_block(40, 40, top=0, left=0)],
    ids=["inferred as white", "ambiguous"],
)
def test_recompute_stored_mask_keeps_black_background(sqlite_client, mask):
    sqlite_client.create_collection("defects", descriptors=["cch"])
    add_image(
        sqlite_client.service,
        "c",
        ImageInput(
            encode_png(IMAGE), encode_png(mask), SegmentationOptions(mask_background="black")
        ),
    )
    [released_hash] = compute_content_hashes(
        ImageInput(encode_png(IMAGE), encode_png(mask)), [SegmentationOptions()]
    )
    with sqlite_client.service.database.begin_write() as connection:
        connection.execute(tables.images.update().values(cut={}, content=released_hash))
    assert_status(sqlite_client.patch("/v1/collections/c", json={"descriptors": ["ccm-haralick"]}))
    collection = wait_until(
        lambda: assert_status(sqlite_client.get("/v1/collections/c")),
        lambda response: response["error"] or not response["pending"],
    )
    assert collection["error"] is None
    [hit] = sqlite_client.search_hits(
        image=IMAGE, mask=np.minimum(mask, 1), descriptor="ccm-haralick"
    )
    assert hit["distance"] == pytest.approx(0, abs=1e-5)
