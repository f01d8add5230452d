"""Relabeling, Undo and deletion: the page shows and reports what the server holds."""

import pytest
from playwright.sync_api import expect

from shapeseek.imaging.synthetic import generate_defect
from tests.clients import assert_status
from tests.web.page_actions import (
    fail_requests,
    fetch_labels,
    get_button,
    open_second_tab,
    run_tab_job,
)


@pytest.fixture
def create_defects(demo_client, create_collection):
    """A function that stores images 0.png, 1.png and so on with these labels."""

    def create(*labels):
        name = create_collection("defects")
        for index, label in enumerate(labels):
            image, mask = generate_defect("pit", index)
            fields = {"label": label} if label else {}
            document = f"lot-{index // 2}"
            demo_client.add(image, name, id=f"{index}.png", mask=mask, document=document, **fields)
        return name

    return create


def apply_label(page, label):
    page.get_by_label("New label").fill(label)
    get_button(page, "Apply").click()


def select_all(page, tile_count):
    expect(page.locator(".selectable")).to_have_count(tile_count)
    get_button(page, "Select all shown").click()


def test_clusters_undo_after_reload_restores_stored_labels(page, demo_client, create_defects):
    name = create_defects(None, None, None)
    page.goto(f"/#/collections/{name}")
    run_tab_job(page, "Clusters", "Find clusters")
    tab = open_second_tab(page)
    expect(tab.locator(".selectable")).to_have_count(3)
    select_all(page, 3)
    apply_label(page, "Crack")
    expect(tab.locator(".selectable b")).to_have_text(["Crack"] * 3)
    page.reload()
    expect(page.locator(".selectable b")).to_have_text(["Crack"] * 3)
    select_all(page, 3)
    apply_label(page, "Fray")
    expect(page.locator(".selectable b")).to_have_text(["Fray"] * 3)

    page.reload()
    with fail_requests(page, "**/regions", "PATCH"):
        get_button(page, "Undo").click()
        expect(page.get_by_role("alert")).to_contain_text("Internal error.")
    assert set(fetch_labels(demo_client, name).values()) == {"Fray"}
    tab.locator(".selectable[title*='0.png']").click()
    apply_label(tab, "Dent")
    expect(page.locator(".selectable[title*='0.png']")).to_have_text("Dent")
    get_button(page, "Undo").click()
    expect(page.get_by_text("Restored the labels of 2 regions. Skipped 1 region")).to_be_visible()
    assert fetch_labels(demo_client, name) == {"0.png": "Dent", "1.png": "Crack", "2.png": "Crack"}

    assert_status(demo_client.delete(f"/v1/collections/{name}/images/1.png"), 204)
    page.reload()
    expect(page.locator(".selectable")).to_have_count(2)


def test_remove_labels_inherited_label_is_removed_and_restored(page, demo_client, create_defects):
    name = create_defects("Crack")
    page.goto(f"/#/collections/{name}")
    select_all(page, 1)
    get_button(page, "Remove labels").click()
    expect(page.get_by_text("Removed the labels of 1 region.")).to_be_visible()
    assert fetch_labels(demo_client, name) == {"0.png": None}
    get_button(page, "Undo").click()
    expect(page.locator(".selectable")).to_have_text("Crack")
    assert_status(demo_client.patch(f"/v1/collections/{name}/images/0.png", json={"label": "Dent"}))
    assert fetch_labels(demo_client, name) == {"0.png": "Dent"}  # it inherits again


def test_browse_filter_hidden_regions_are_deselected(page, demo_client, create_defects):
    name = create_defects("Crack", "Dent")
    page.goto(f"/#/collections/{name}")
    select_all(page, 2)
    page.get_by_role("combobox", name="Label", exact=True).press_sequentially("Dent\n")
    expect(page.get_by_text("1 selected")).to_be_visible()
    apply_label(page, "Fray")
    expect(page.get_by_text("Labeled 1 region as Fray.")).to_be_visible()
    assert fetch_labels(demo_client, name) == {"0.png": "Crack", "1.png": "Fray"}


def test_delete_buttons_remove_image_and_document(page, demo_client, create_defects):
    name = create_defects(None, None, None, None)
    page.goto(f"/#/collections/{name}")
    tab = open_second_tab(page)
    expect(tab.locator(".selectable")).to_have_count(4)
    page.locator(".selectable").first.click()
    get_button(page, "Delete images").click()
    confirm_button = get_button(page.get_by_role("dialog"), "Delete")
    with fail_requests(page, "**/images/*", "DELETE"):
        confirm_button.click()
        expect(page.get_by_role("alert")).to_contain_text("Deleted 0 of 1 image.")
    confirm_button.click()
    expect(page.locator(".selectable")).to_have_count(3)
    page.locator(".selectable").last.click()
    get_button(page, "Delete documents").click()
    confirm_button.click()
    expect(page.get_by_text("Deleted 1 document.")).to_be_visible()
    expect(tab.locator(".selectable")).to_have_count(1)
    assert fetch_labels(demo_client, name).keys() == {"1.png"}
