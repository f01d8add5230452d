"""Data that commit ee73baa stored gives the hits and classifications that it gave then.

The archive is that commit's output, and is never regenerated. It holds a data directory (a frozen
defects collection that was relabeled afterwards, drawings with a saved search, and shapes with a
snapshot) and `requests.json`, the requests that were sent with their responses.
"""

import json
import tarfile
from pathlib import Path

import pytest

from tests.clients import assert_status

ARCHIVE = Path(__file__).with_name("released_results.tar.xz")
SCORE_TOLERANCE = 1e-3  # kernels round differently on other processors


def assert_contains(actual, expected, location):
    """Later releases may add fields."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_contains(actual[name], value, f"{location}.{name}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{location}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=SCORE_TOLERANCE), location
    else:
        assert actual == expected, location


def remove_scores(response):
    """A drawing's score differs from the release's by design.

    Its alignment now depends on the pair alone, and no longer on the collection's votes.
    """
    for hit in response["hits"]:
        del hit["score"]


@pytest.fixture
def recorded_requests(tmp_path):
    """Extract the data directory, and return the requests with their responses."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path)
    return json.loads((tmp_path / "requests.json").read_text())


@pytest.mark.parametrize(
    ("name", "has_background_work"),
    [("frozen", False), ("frozen", True), ("snapshot", True), ("drawings", True)],
)
def test_released_collection_gives_recorded_responses(
    start, tmp_path, recorded_requests, name, has_background_work
):
    api = start(background=has_background_work, snapshot_regions=10)
    if has_background_work:
        api.wait_until_idle(name)
    requests = [request for request in recorded_requests if f"/{name}/" in request["path"]]
    assert requests
    for index, request in enumerate(requests):
        files = {field: (tmp_path / path).read_bytes() for field, path in request["files"].items()}
        response = assert_status(api.send_form(request["path"], **files, **request["fields"]))
        if name == "drawings":
            remove_scores(request["response"])
        assert_contains(response, request["response"], f"requests[{index}]")


@pytest.mark.usefixtures("recorded_requests")
def test_released_saved_search_keeps_notes_and_hits(start):
    api = start(background=False)
    [summary] = assert_status(api.get("/v1/searches"))["searches"]
    saved_search = assert_status(api.get(f"/v1/searches/{summary['id']}"))
    assert saved_search["notes"] == "Claim 1"
    assert saved_search["hits"][0]["id"] == "gear"


@pytest.mark.usefixtures("recorded_requests")
def test_released_saved_search_reruns_with_its_hits_kept(start):
    api = start(background=False)
    [summary] = assert_status(api.get("/v1/searches"))["searches"]
    result = assert_status(api.post(f"/v1/searches/{summary['id']}/rerun"))
    assert [hit["status"] for hit in result["hits"]] == ["kept"] * summary["hits"]
