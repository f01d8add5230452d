"""Each mutated file is accepted or rejected, within limits on memory and time."""

import itertools
import random
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import pytest

from tests.clients import assert_status
from tests.faults import seeds
from tests.faults.mutations import mutate_file
from tests.faults.servers import REQUEST_TIMEOUT_SECONDS, run_limited_server
from tests.importers.file_trees import create_zip
from tests.sizes import get_size, print_report

PROFILES = "drawings", "defects", "shapes"
BATCH_SIZE = 24  # imports are jobs, so a batch is submitted before any is polled
ACCEPTED = "accepted"
REJECTED = "rejected"
# Parts of the messages that report a failure of the server, and not of the input.
SERVER_FAILURE_MESSAGES = "internal error", "crashed its worker", "process ended during it"


def store_image(api, collection_name, **fields):
    """Store an image. If it is accepted, it must also work as a query and give a thumbnail."""
    collection_url = f"/v1/collections/{collection_name}"
    response = api.send_form(f"{collection_url}/images/mutant", "PUT", **fields)
    if response.is_success:
        assert_status(api.send_form(f"{collection_url}/search", like="mutant"))
        page = response.json()["regions"][0]["page"]
        thumbnail_response = api.get(f"{collection_url}/thumbnails/mutant?page={page}")
        assert thumbnail_response.status_code == 200, thumbnail_response.text
    return response


def send_image(api, _name, data, rng):
    return store_image(api, rng.choice(PROFILES), image=data)


def send_mask(api, _name, data, rng):
    pieces = rng.random() < 0.5
    return store_image(api, "defects", image=seeds.DEFECT_IMAGE, mask=data, pieces=pieces)


def send_form_annotation(api, name, data, _rng):
    return store_image(api, "defects", image=seeds.DEFECT_IMAGE, **{name: data})


def send_archive(api, _name, data, _rng):
    return api.send_form("/v1/collections/imported/imports", archive=data, replace=True)


def send_sidecar_file(api, name, data, rng):
    files = dict(seeds.REFERENCED_FILES)
    if name == "data.yaml":  # it is read only together with YOLO labels
        files["x.txt"] = seeds.ANNOTATIONS["x.txt"]
    files[name] = data
    return send_archive(api, name, create_zip(files), rng)


class FuzzTarget(NamedTuple):
    seed_files: dict[str, bytes]
    send_file: Callable
    weight: int  # proportional to its number of mutations


FUZZ_TARGETS = {
    "images": FuzzTarget(seeds.IMAGES, send_image, weight=8),
    "masks": FuzzTarget(seeds.MASKS, send_mask, weight=3),
    "manifests": FuzzTarget(seeds.MANIFESTS, send_sidecar_file, weight=3),
    "annotations": FuzzTarget(seeds.ANNOTATIONS, send_sidecar_file, weight=4),
    "outlines": FuzzTarget(seeds.FORM_ANNOTATIONS, send_form_annotation, weight=1),
    "archives": FuzzTarget(seeds.ARCHIVES, send_archive, weight=1),
}


def list_import_errors(api, submitted_job):
    job = api.wait_for_job(submitted_job)
    report = assert_status(api.get(f"/v1/jobs/{job['id']}/report?outcome=failed"))
    if job["error"]:
        return [job["error"]]
    return [entry["detail"] for entry in report["files"]]


def get_outcome(api, response):
    """Return `ACCEPTED`, `REJECTED`, or the message of a server failure."""
    if response.status_code == 202:
        messages = list_import_errors(api, response.json())
    elif response.is_success:
        messages = []
    elif response.status_code in (413, 415, 422) and response.json()["advice"]:
        messages = [response.json()["detail"]]
    else:
        return response.text
    for message in messages:
        if any(text in message for text in SERVER_FAILURE_MESSAGES):
            return message
    return REJECTED if messages else ACCEPTED


def send_mutations(api, target_name, case_numbers):
    """Return the outcome of each case, keyed by its number and the name of its seed file."""
    target = FUZZ_TARGETS[target_name]
    seed_names = list(target.seed_files)
    outcomes = {}
    responses = {}
    for case_number in case_numbers:
        rng = random.Random(f"{target_name} {case_number}")
        name = seed_names[case_number % len(seed_names)]
        data = mutate_file(target.seed_files[name], rng)
        try:
            responses[case_number, name] = target.send_file(api, name, data, rng)
        except AssertionError as error:
            outcomes[case_number, name] = str(error)
    for case, response in responses.items():
        outcomes[case] = get_outcome(api, response)
    return outcomes


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with run_limited_server(tmp_path_factory.mktemp("mutations")) as limited_server:
        yield limited_server


@pytest.fixture(scope="module")
def client(server):
    with server.create_client(timeout=REQUEST_TIMEOUT_SECONDS) as api:
        for profile in PROFILES:
            api.create_collection(profile, profile)
            api.add(seeds.DRAWING, profile)
        api.create_collection("defects", "imported")
        api.add(seeds.DRAWING, "imported", document="coil-7")
        yield api


@pytest.mark.parametrize("target_name", FUZZ_TARGETS)
def test_upload_of_mutated_file_is_accepted_or_rejected(server, client, target_name):
    target = FUZZ_TARGETS[target_name]
    initial_workers = server.list_workers()
    initial_error_count = len(server.list_logged_errors())
    for name, seed_file in target.seed_files.items():
        response = target.send_file(client, name, seed_file, random.Random(0))
        assert get_outcome(client, response) == ACCEPTED, name

    case_count = target.weight * get_size(quick=15, full=500)
    outcomes = {}
    for case_numbers in itertools.batched(range(case_count), BATCH_SIZE, strict=False):
        outcomes |= send_mutations(client, target_name, case_numbers)

    outcome_counts = Counter(outcomes.values())
    print_report(f"{case_count} mutations of {target_name}", outcome_counts)
    failures = {
        case: outcome for case, outcome in outcomes.items() if outcome not in (ACCEPTED, REJECTED)
    }
    logged_errors = server.list_logged_errors()[initial_error_count:]
    assert failures == {}, logged_errors
    assert logged_errors == []
    assert server.list_workers() == initial_workers
    assert outcome_counts[ACCEPTED] > 0
    assert outcome_counts[REJECTED] > 0
