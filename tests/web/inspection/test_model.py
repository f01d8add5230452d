"""The Threshold, Area, Versions and Drift screens."""

import pytest
from playwright.sync_api import expect

from shapeseek.background.job_handlers import JOB_HANDLERS
from shapeseek.services.jobs.runner import JobProgress, run_job
from tests.clients import assert_status
from tests.inspection.frames import (
    URL,
    add_examples,
    add_good_frames,
    change,
    classify,
    make_frame,
    train,
)
from tests.web.page_actions import drag_on_query_image, fail_requests, get_button, open_second_tab


def fetch_collection(api):
    return assert_status(api.get(URL))


def get_version(page, version):
    return page.get_by_role("listitem", name=f"Version {version}", exact=True)


def test_area_boxes_and_size_are_stored_only_on_request(page, inspector):
    page.goto("/#/inspection/c/area")
    tab = open_second_tab(page)
    expect(tab.get_by_text("The whole frame")).to_be_visible()
    expect(page.get_by_text("The whole frame")).to_be_visible()
    drag_on_query_image(page, (20, 30), (220, 200))
    with fail_requests(page, "**/collections/c", "PATCH"):
        get_button(page, "Inspect this box").click()
        expect(page.get_by_role("alert")).to_contain_text("Internal error.")
    assert fetch_collection(inspector)["region_of_interest"] is None
    get_button(page, "Inspect this box").click()
    expect(tab.locator("rect.region_of_interest")).to_have_count(1)
    [shape] = fetch_collection(inspector)["region_of_interest"]
    assert shape["box"] == pytest.approx([20, 30, 200, 170], abs=1)

    polygon = {"polygon": [[0, 0, 30, 0, 0, 30]]}
    change(inspector, ignore_mask=[polygon])
    for label, value in {"X": 50, "Y": 60, "Width": 10, "Height": 20}.items():
        page.get_by_label(label, exact=True).fill(str(value))
    get_button(page, "Ignore this box").click()
    expect(page.get_by_text("10 by 20 at 50, 60")).to_be_visible()
    assert fetch_collection(inspector)["ignore_mask"] == [polygon, {"box": [50, 60, 10, 20]}]

    page.get_by_label("New size in pixels").fill("40")
    get_button(page, "Save").click()
    expect(tab.get_by_text("Minimum defect size: 40 pixels")).to_be_visible()
    page.reload()
    get_button(page.get_by_role("region", name="Region of interest"), "Remove").click()
    expect(tab.get_by_text("The whole frame")).to_be_visible()
    collection = fetch_collection(inspector)
    assert collection["region_of_interest"] is None
    assert collection["min_defect_area"] == 40


def test_versions_compare_roll_back_and_pin_match_server(page, inspector):
    old_version = fetch_collection(inspector)["model"]
    add_examples(inspector)
    new_version = train(inspector)["model"]
    page.goto("/#/inspection/c/versions")
    tab = open_second_tab(page)
    expect(get_version(tab, new_version)).to_contain_text("Active")
    get_button(page, "Compare with active").click()
    expect(page.get_by_text("2 disagreements")).to_be_visible()
    expect(page.get_by_text(f"Version {new_version}: defective, dark")).to_be_visible()

    with fail_requests(page, "**/rollback", "POST"):
        get_button(page, "Roll back").click()
        expect(page.get_by_role("alert")).to_contain_text("Internal error.")
    assert fetch_collection(inspector)["pinned_model"] is None
    get_button(page, "Roll back").click()
    expect(get_version(tab, old_version)).to_contain_text("Pinned")
    assert fetch_collection(inspector)["pinned_model"] == old_version

    page.reload()
    get_button(page, "Pin").click()
    expect(get_version(page, new_version)).to_contain_text("Pinned")
    assert fetch_collection(inspector)["pinned_model"] == new_version
    get_button(page, "Unpin").click()
    expect(tab.get_by_text("Pinned", exact=True)).to_have_count(0)
    assert fetch_collection(inspector)["pinned_model"] is None


def test_threshold_slider_shows_evaluated_errors_and_stores_rate(page, inspector):
    add_good_frames(inspector, range(6, 8))
    add_examples(inspector)
    train(inspector)
    page.goto("/#/inspection/c/threshold")
    expect(page.locator("figcaption")).to_have_text("8 good frames")
    with page.expect_response("**/evaluations") as response:
        get_button(page, "Evaluate").click()
    job = response.value.json()
    expect(page.get_by_text("Queued")).to_be_visible()
    run_job(inspector.service, job["id"], JOB_HANDLERS, JobProgress())
    evaluation = inspector.wait_for_job(job)["result"]["inspection"]
    point = max(evaluation["targets"], key=lambda target: target["target_rate"])
    page.get_by_role("slider").press("Home")
    page.reload()
    expect(page.locator("output")).to_contain_text(f"{point['threshold']:.2f}")
    expect(page.get_by_text(f"False rejects: {point['false_reject_count']} of 8")).to_be_visible()
    expect(page.get_by_text(f"Escapes: {point['escape_count']} of 2")).to_be_visible()

    tab = open_second_tab(page)
    expect(tab.get_by_role("heading", name="Target false reject rate: 1%")).to_be_visible()
    with fail_requests(page, "**/collections/c", "PATCH"):
        get_button(page, "Apply").click()
        expect(page.get_by_role("alert")).to_contain_text("Internal error.")
    expect(page.get_by_text("Not applied.")).to_be_visible()
    assert fetch_collection(inspector)["false_reject_rate"] == 0.01
    get_button(page, "Apply").click()
    expect(tab.get_by_role("heading", name="Target false reject rate: 20%")).to_be_visible()
    assert fetch_collection(inspector)["false_reject_rate"] == point["target_rate"]


def test_drift_brighter_frames_are_reported_after_refresh(page, inspector):
    with fail_requests(page, "**/drift", "GET"):
        page.goto("/#/inspection/c/drift")
        expect(page.get_by_role("alert")).to_contain_text("Internal error.")
    page.reload()
    expect(page.get_by_text("Not known yet")).to_be_visible()
    for seed in range(70, 90):
        classify(inspector, make_frame(seed) + 40)
    get_button(page, "Refresh").click()
    expect(page.get_by_role("heading", name="Drifting")).to_be_visible()
    expect(page.get_by_role("row", name="Brightness")).to_contain_text("Drifting")
    assert assert_status(inspector.get(f"{URL}/drift"))["verdict"] == "drifting"
