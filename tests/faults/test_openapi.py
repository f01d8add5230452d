"""Schemathesis generates valid and invalid requests from the OpenAPI document."""

import random
from collections import Counter
from contextlib import suppress

import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi import checks

from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_defect, generate_drawing
from tests.clients import assert_status
from tests.faults import seeds
from tests.faults.servers import REQUEST_TIMEOUT_SECONDS, get_rejection_code, run_limited_server
from tests.images import draw_block
from tests.sizes import IS_QUICK_RUN, get_size, print_report

# Files are generated as text, because Schemathesis fails on its own bytes inside an invalid list.
schemathesis.openapi.format("binary", st.text(max_size=20))
HYPOTHESIS_SETTINGS = settings(
    max_examples=get_size(quick=2, full=40),
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
RESPONSE_CHECKS = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
# Random ids and files all fail the first validation, so most are replaced by valid ones.
SUBSTITUTION_PROBABILITY = 0.9
# Invalid requests are slow to generate, so a quick run has them for every nth operation only.
INVALID_REQUEST_STRIDE = 6 if IS_QUICK_RUN else 1
SAMPLE_IMAGES = {
    "drawings": [
        generate_drawing(kind, seed, 96, 1) for seed in (1, 2) for kind in ("gear", "truss")
    ],
    "defects": [generate_defect(kind, seed, 64)[0] for seed in (1, 2) for kind in ("pit", "stain")],
    "shapes": [draw_block(height, width) for height in (9, 12) for width in (10, 40)],
}
VALID_FILES = {
    "image": encode_png(seeds.DEFECT_IMAGE & ~draw_block(6, 14, top=7, left=7)),
    "mask": encode_png(seeds.MASK),
    "archive": seeds.ARCHIVES["flat.zip"],
}


def populate_collection(api, profile):
    """Create one resource of each type, and return valid values by parameter name.

    A key with a slash gives the `id` for the paths that contain that key.
    """
    collection_url = f"/v1/collections/{profile}"
    api.post("/v1/collections", json={"name": profile, "profile": profile})  # it may exist
    for index, image in enumerate(SAMPLE_IMAGES[profile]):
        fields = {"document": f"d{index}", "label": "ab"[index % 2], "metadata": {"n": index}}
        if profile == "defects":
            fields["mask"] = seeds.MASK
        image_response = api.send_form(
            f"{collection_url}/images/{index}", "PUT", image=image, **fields
        )
    search_response = api.send_form(
        f"{collection_url}/searches", image=VALID_FILES["image"], mask=VALID_FILES["mask"]
    )
    return {
        "name": profile,
        "collection": profile,
        "job": assert_status(api.post(f"{collection_url}/maps"), 202)["id"],
        "number": 0,
        "version": 1,
        "like": "0",
        "descriptor": assert_status(api.get(collection_url))["descriptors"][0]["name"],
        "id": "0",
        "documents/{id}": "d0",
        "regions/{id}": image_response.json()["regions"][0]["id"],
        "searches/{id}": assert_status(search_response, 201)["id"],
        **VALID_FILES,
    }


def get_valid_path_value(path, name, valid_values):
    if name == "id":
        for key, value in valid_values.items():
            if "/" in key and key in path:
                return value
    return valid_values[name]


def substitute_path_parameters(case, valid_values, rng):
    for name in case.path_parameters:
        if rng.random() < SUBSTITUTION_PROBABILITY:
            case.path_parameters[name] = get_valid_path_value(case.path, name, valid_values)


def substitute_form_fields(case, valid_values, rng):
    """Keep the required fields and up to two generated ones, with valid values where known."""
    is_form = case.media_type == "multipart/form-data" and isinstance(case.body, dict)
    if not is_form or rng.random() >= SUBSTITUTION_PROBABILITY:
        return
    form_schema = case.operation.body[0].definition["schema"]
    properties = form_schema["properties"]
    names = list(form_schema.get("required", ()))
    if "image" in properties:
        names.append("image")
    generated_count = min(len(case.body), rng.randint(0, 2))
    names += rng.sample(sorted(case.body), generated_count)
    case.body = {name: case.body.get(name, "") for name in names}
    for name in sorted(case.body.keys() & valid_values.keys()):
        if properties.get(name, {}).get("type") == "array":
            case.body[name] = [valid_values[name]] * rng.randint(1, 2)
        else:
            case.body[name] = valid_values[name]


class ApiFuzzer:
    def __init__(self, api, session, base_url):
        self.status_counts = Counter()
        self.failures_by_operation = {}
        self.successful_operations = set()
        self._api = api
        self._session = session
        self._base_url = base_url
        self._rng = random.Random(4)
        self._valid_values = {
            profile: populate_collection(api, profile) for profile in SAMPLE_IMAGES
        }

    def fuzz_operation(self, operation, mode):
        @HYPOTHESIS_SETTINGS
        @given(operation.as_strategy(mode))
        def send_generated_cases(case):
            self._send_case(case)

        with suppress(Unsatisfiable):  # an operation without parameters has no invalid request
            send_generated_cases()

    def _send_case(self, case):
        profile = self._rng.choice(list(SAMPLE_IMAGES))
        substitute_path_parameters(case, self._valid_values[profile], self._rng)
        substitute_form_fields(case, self._valid_values[profile], self._rng)
        response = case.call(
            self._base_url, self._session, timeout=REQUEST_TIMEOUT_SECONDS, allow_redirects=False
        )
        self.status_counts[response.status_code] += 1
        try:
            if response.status_code >= 500:
                assert get_rejection_code(response) == "busy", response.text
            case.validate_response(response, RESPONSE_CHECKS)
        except (AssertionError, FailureGroup) as error:
            self.failures_by_operation[case.operation.label] = ascii(str(error))[:1500]
        if response.status_code < 300:
            self.successful_operations.add(case.operation.label)
            may_invalidate_values = case.method == "DELETE" or case.path == "/v1/collections/{name}"
            if may_invalidate_values:
                self._valid_values[profile] = populate_collection(self._api, profile)


def test_api_with_generated_requests_conforms_to_openapi_document(tmp_path):
    with (
        run_limited_server(tmp_path) as server,
        server.create_client() as api,
        requests.Session() as session,
    ):
        session.trust_env = False
        schema = schemathesis.openapi.from_dict(assert_status(api.get("/openapi.json")))
        operations = [result.ok() for result in schema.get_all_operations()]
        fuzzer = ApiFuzzer(api, session, server.url)
        for index, operation in enumerate(operations):
            fuzzer.fuzz_operation(operation, GenerationMode.POSITIVE)
            if index % INVALID_REQUEST_STRIDE == 0:
                fuzzer.fuzz_operation(operation, GenerationMode.NEGATIVE)
        for collection in assert_status(api.get("/v1/collections"))["collections"]:
            api.wait_until_idle(collection["name"])
        assert server.list_logged_errors() == []
        assert "Replacing a worker" not in server.read_log()

    statistics = {
        "operations with a successful request": len(fuzzer.successful_operations),
        "requests": fuzzer.status_counts.total(),
        **dict(sorted(fuzzer.status_counts.items())),
    }
    print_report(f"{len(operations)} operations", statistics)
    assert not fuzzer.failures_by_operation, "\n\n".join(
        f"{operation}: {message}" for operation, message in fuzzer.failures_by_operation.items()
    )
    assert len(fuzzer.successful_operations) > len(operations) / 2
