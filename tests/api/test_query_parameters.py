"""Query strings are validated as forms are."""

import pytest

from tests.clients import assert_problem, assert_status

IMAGES_URL = "/v1/collections/c/images"


@pytest.fixture
def client(start):
    client = start(background=False)
    client.create_collection("shapes", descriptors=["cch"])
    return client


@pytest.mark.parametrize(
    ("query", "expected_prefix"),
    [
        ("limit=1&limit=2", "limit: given twice"),
        ("limit=0", "limit: "),
        ("limt=1", "limt: unknown"),
        ("filter={", "filter: is not JSON"),
    ],
)
def test_query_with_invalid_parameter_names_it(client, query, expected_prefix):
    detail = assert_problem(client.get(f"{IMAGES_URL}?{query}"), 422, "invalid-request")
    assert detail.startswith(expected_prefix)


def test_query_with_empty_values_uses_defaults(client):
    assert assert_status(client.get(f"{IMAGES_URL}?limit=&filter="))["total"] == 0
