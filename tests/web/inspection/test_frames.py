"""The Setup, Inspect and Review screens."""

from playwright.sync_api import expect

from shapeseek.imaging.io.encode import encode_png
from tests.clients import assert_status
from tests.inspection.frames import SPOT_BOX, URL, add_examples, classify, make_frame, train
from tests.web.page_actions import (
    build_file_payload,
    choose_files,
    consume_http_errors,
    fail_requests,
    fetch_labels,
    get_button,
    open_second_tab,
)

MARKUP = "<img src=x>"
READ_ALPHA_SCRIPT = """async (element, [x, y]) => {
    const image = Object.assign(new Image(), {src: element.getAttribute("href")});
    await image.decode();
    const context = new OffscreenCanvas(266, 266).getContext("2d");
    context.drawImage(image, 0, 0, 266, 266);
    return context.getImageData(x, y, 1, 1).data[3];
}"""


def build_frame_payload(name, seed, spot=None):
    return build_file_payload(name, encode_png(make_frame(seed, spot)))


def get_reject(page, id):
    return page.get_by_role("listitem").filter(has=page.get_by_role("heading", name=id))


def test_setup_good_frames_stores_them_and_follows_training(page, api):
    page.goto("/#/inspection")
    page.get_by_label("Name").fill("c")
    get_button(page, "Start a new inspection").click()
    files = [build_frame_payload(f"{seed}.png", seed) for seed in range(4)]
    choose_files(page, "Choose good frames", [*files, build_file_payload("notes.txt", b"text")])
    expect(page.get_by_text("Stored 4 frames as good.")).to_be_visible()
    expect(page.get_by_text("notes.txt was not added.")).to_be_visible()
    expect(page.get_by_text("Training starts after 1 more good frame.")).to_be_visible()
    assert consume_http_errors(page, 415) == 1

    choose_files(page, "Choose good frames", [build_frame_payload("0.png", 4)])
    expect(page.get_by_text("Training…")).to_be_visible()
    assert consume_http_errors(page, 409) == 1
    assert list(fetch_labels(api, "c").values()) == ["good"] * 5
    version = train(api)["anomaly_model"]["version"]
    expect(page.get_by_text(f"Version {version} is active.")).to_be_visible()
    page.reload()
    expect(page.get_by_text("The collection has 5 good frames.")).to_be_visible()


def test_inspect_frames_shows_verdict_and_evidence(page, inspector):
    add_examples(inspector)
    train(inspector)
    page.goto("/#/inspection/c")
    verdict = page.get_by_role("region", name="Verdict")
    with fail_requests(page, "**/classify", "POST"):
        choose_files(page, "Choose a frame", [build_frame_payload("spot.png", 70, 10)])
        expect(page.get_by_role("alert")).to_contain_text("Internal error.")
    page.reload()
    expected = classify(inspector, make_frame(70, 10))
    expect(verdict).to_contain_text("Defective")
    expect(verdict).to_contain_text(f"Score {expected['anomaly_score']:.2f}")
    assert expected["regions"][0]["confidence"] is None
    expect(page.get_by_text("dark uncalibrated")).to_be_visible()
    neighbors = page.get_by_role("list", name="Neighbors that voted").locator("b")
    expect(neighbors).to_have_text([hit["label"] for hit in expected["regions"][0]["neighbours"]])
    x, y, width, height = SPOT_BOX
    heatmap = page.locator(".heatmap")
    assert heatmap.evaluate(READ_ALPHA_SCRIPT, [x + width // 2, y + height // 2]) > 100
    assert heatmap.evaluate(READ_ALPHA_SCRIPT, [40, 220]) == 0
    assert "spot.png" not in fetch_labels(inspector, "c")
    get_button(page, "Send to review").click()
    expect(page.get_by_text("Stored as spot.png.")).to_be_visible()
    assert fetch_labels(inspector, "c", defect=True) == {"spot.png": None}

    choose_files(page, "Choose a frame", [build_frame_payload("pass.png", 71)])
    expect(verdict).to_contain_text("No defect")
    nearest_id = classify(inspector, make_frame(71))["nearest_good"]["id"]
    expect(get_button(page, f"Inspect {nearest_id}")).to_be_visible()
    get_button(page, "Add as good").click()
    expect(page.get_by_text("Stored pass.png as good.")).to_be_visible()
    assert fetch_labels(inspector, "c")["pass.png"] == "good"


def test_search_page_null_confidence_is_not_shown_as_novel(page, inspector):
    add_examples(inspector)
    train(inspector)
    page.goto("/#/search/c")
    choose_files(page, "Choose a file", [build_frame_payload("spot.png", 70, 10)])
    expect(page.get_by_role("region", name="Class")).to_contain_text("dark uncalibrated")


def test_review_queue_labeled_rejects_leave_every_tab(page, inspector):
    page.goto("/#/inspection/c/review")
    expect(page.get_by_text("The queue is empty")).to_be_visible()
    for seed, id in enumerate(["first", MARKUP], 70):
        classify(inspector, make_frame(seed, 10), store=True, id=id)
    classify(inspector, make_frame(72), store=True, id="pass")
    page.reload()
    tab = open_second_tab(page)
    expect(tab.get_by_text("2 rejects to review")).to_be_visible()
    with fail_requests(page, "**/images/first", "PATCH"):
        get_button(get_reject(page, "first"), "Mark as good").click()
        expect(page.get_by_role("alert")).to_contain_text("Internal error.")
    assert fetch_labels(inspector, "c")["first"] is None

    get_reject(page, MARKUP).get_by_label("Class").fill("stain")
    get_button(get_reject(page, "first"), "Mark as good").click()
    expect(page.get_by_text("1 reject to review")).to_be_visible()
    get_button(page, "Set class").click()
    expect(tab.get_by_text("The queue is empty")).to_be_visible()
    model = train(inspector)["anomaly_model"]
    assert model["accepted_frame_count"] == 1
    assert model["classes"] == {"stain": 1}

    page.reload()
    get_button(page, "Undo").click()
    expect(get_reject(tab, MARKUP)).to_be_visible()
    assert fetch_labels(inspector, "c")[MARKUP] is None
    get_button(page, f"Inspect {MARKUP}").click()
    expect(page.get_by_role("region", name="Verdict")).to_be_visible()
    assert assert_status(inspector.get(URL))["images"] == 9
