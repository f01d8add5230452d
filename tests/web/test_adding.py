"""Adding frames, correcting masks and importing batches."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_defect
from tests.clients import assert_status
from tests.web.page_actions import (
    build_file_payload,
    choose_files,
    drag_on_query_image,
    drop_path,
    expect_search,
    fail_requests,
    fetch_labels,
    get_button,
    reload_search,
)

IMAGE, MASK = generate_defect("pit", 3)


def fetch_mask(api, name, image_id):
    content = api.get(f"/v1/collections/{name}/masks/{image_id}").content
    return np.asarray(Image.open(io.BytesIO(content)).convert("L")) > 0


def paint_dot(page, x, y):
    expect(page.locator(".viewport-frame")).not_to_have_attribute("aria-busy", "true")
    with expect_search(page):
        drag_on_query_image(page, (x, y), (x + 8, y))


def open_frame(page, image):
    with expect_search(page):
        choose_files(page, "Choose a file", build_file_payload("frame.png", encode_png(image)))
    expect(page.get_by_role("application")).to_be_visible()


def test_add_frame_after_touch_up_is_stored_once_by_name(page, demo_client, create_collection):
    name = create_collection("defects")
    other_image, other_mask = generate_defect("scratch", 1)
    demo_client.add(other_image, name, id="other.png", mask=other_mask, label="Scratch")
    page.goto(f"/#/search/{name}")
    open_frame(page, IMAGE)
    page.get_by_label("True class").fill("Fray")
    paint_dot(page, 20, 20)
    get_button(page, "Clear mask").click()
    add_button = get_button(page, "Add to the collection")
    add_button.click()
    expect(page.get_by_role("alert")).to_contain_text("The mask is empty.")
    paint_dot(page, 100, 180)
    expect(page.get_by_label("True class")).to_have_value("Fray")
    with fail_requests(page, "**/images", "POST"):
        add_button.click()
        expect(page.get_by_role("alert")).to_contain_text("Internal error.")
    add_button.click()
    expect(page.get_by_text("Added frame.png as Fray.")).to_be_visible()
    assert not fetch_mask(demo_client, name, "frame.png")[20, 20]

    image_path = f"/v1/collections/{name}/images/frame.png"
    [region] = assert_status(demo_client.get(image_path))["regions"]
    change = {"ids": [region["id"]], "label": "Dent"}
    assert_status(demo_client.patch(f"/v1/collections/{name}/regions", json=change))
    add_button.click()
    expect(page.get_by_text("Updated frame.png as Fray.")).to_be_visible()
    assert fetch_labels(demo_client, name)["frame.png"] == "Fray"

    page.reload()
    paint_dot(page, 110, 180)
    page.get_by_label("True class").fill("Tear")
    add_button.click()
    expect(page.get_by_text("Updated frame.png as Tear.")).to_be_visible()
    assert fetch_labels(demo_client, name) == {"other.png": "Scratch", "frame.png": "Tear"}
    assert fetch_mask(demo_client, name, "frame.png")[180, 117]


def test_add_as_good_taken_file_name_keeps_both_images(page, demo_client, create_collection):
    name = create_collection("defects")
    demo_client.add(IMAGE, name, id="frame.png", mask=MASK, label="Pit")
    page.goto(f"/#/search/{name}")
    open_frame(page, generate_defect("stain", 2)[0])
    get_button(page, "Add as good").click()
    expect(page.get_by_text("as good.")).to_be_visible()
    labels = fetch_labels(demo_client, name)
    assert labels.pop("frame.png") == "Pit"
    assert list(labels.values()) == ["good"]


def test_stored_defect_corrected_mask_is_saved(page, demo_client, create_collection):
    name = create_collection("defects")
    demo_client.add(IMAGE, name, id="a.png", mask=MASK, label="Pit", metadata={"line": 3})
    other_image, other_mask = generate_defect("scratch", 1)
    demo_client.add(other_image, name, id="other.png", mask=other_mask, label="Scratch")
    page.goto(f"/#/search/{name}")
    page.locator(".sample-query").first.click()
    expect(page.get_by_role("application")).to_be_visible()
    paint_dot(page, 20, 20)
    page.get_by_label("True class").fill("Pit")
    get_button(page, "Save the mask and label").click()
    expect(page.get_by_text("Updated a.png as Pit")).to_be_visible()
    stored_mask = fetch_mask(demo_client, name, "a.png")
    assert stored_mask[20, 24]
    assert stored_mask[MASK > 0].all()
    stored_image = assert_status(demo_client.get(f"/v1/collections/{name}/images/a.png"))
    assert stored_image["metadata"] == {"line": 3}
    reload_search(page)


def test_import_second_batch_offers_prefix_and_replace(
    page, demo_client, create_collection, tmp_path
):
    name = create_collection("defects")
    directory = tmp_path / "Crack"
    directory.mkdir()
    page.goto(f"/#/collections/{name}/import")
    expect(get_button(page, "Choose a directory")).to_be_visible()
    latest_import = page.locator(".import").first

    def drop_batch(seed):
        (directory / "a.png").write_bytes(encode_png(generate_defect("pit", seed)[0]))
        drop_path(page, directory)

    def submit_import(outcome):
        get_button(page, "Import").click()
        expect(get_button(latest_import, outcome)).to_be_visible()

    drop_batch(1)
    submit_import("1 added")
    assert fetch_labels(demo_client, name) == {"Crack/a.png": "Crack"}
    drop_batch(2)
    submit_import("1 failed")
    expect(latest_import).to_contain_text("Use “Replace changed files”")
    drop_batch(2)
    page.get_by_label("Replace changed files").check()
    submit_import("1 replaced")
    drop_batch(3)
    page.get_by_label("Name prefix").fill("2/")
    submit_import("1 added")
    assert fetch_labels(demo_client, name) == {"Crack/a.png": "Crack", "2/Crack/a.png": "Crack"}


def test_import_photographs_into_drawings_warns_before_storing(
    page, demo_client, create_collection
):
    name = create_collection("drawings")
    page.goto(f"/#/collections/{name}/import")
    choose_files(page, "Choose an archive or files", build_file_payload("a.png", encode_png(IMAGE)))
    expect(page.get_by_role("alert")).to_contain_text("These look like photographs")
    assert fetch_labels(demo_client, name) == {}
