"""One suite for the embedded index, a coordinator alone, and a coordinator with two shards.

All three serve the same database. The shards have HNSW indexes, and are probed for postings.
"""

import json
import random
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest

from shapeseek.api.app import create_app
from shapeseek.background.pending_work import run_pending_work
from shapeseek.core.settings import Settings
from shapeseek.imaging.synthetic import DEFECT_CLASSES, generate_defect, generate_drawing
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.indexing.index_specs import list_index_specs
from shapeseek.services.jobs.runner import JobProgress
from tests.clients import InProcessClient, assert_status
from tests.databases import add_shards, create_database, get_server_url, list_shard_server_urls
from tests.images import convert_to_drawing, draw_sheet, draw_star
from tests.models import isolate_model_cache, save_tiny_model

PATENTS = {
    "gear": {
        "title": "Gear for office chairs",
        "class": ["D2-95", "D5-46"],
        "date": "2021-12-28",
        "width": 3,
        "assignee": "Größe GmbH",
        "number": "US 8,963,494",
    },
    "copy": {
        "title": "Desk lamp",
        "class": "D21-756",
        "date": "2021-12-28T23:30:00",
        "width": "12",
    },
    "truss": {
        "title": "Side view of a floor lamp",
        "cpc": ["A61B 5/03", "H02J 7/02"],
        "date": "2023-01-05",
        "filing_date": "2019-05-01",
        "width": [-1.5, 100],
        "label": "theirs",
    },
    "bottle": {"Title": "View, side: bottle's 'cap' \\ 100%", "width": 2.5, "ok": False},
    "sheet": {"title": "Batteries", "date": "2010-02-03", "assignee": "Acme\0Inc.", "width": 0},
    "long": {"date": "2024-01-01", "serials": list(range(1500)), "line": {"no": 2}},
}
FILTERS = [
    ({"class": "d5-46"}, {"gear"}),
    ({"class": {"under": "D2"}}, {"gear"}),
    ({"class": {"under": "H02"}}, {"truss"}),
    ({"class": {"gte": "A61B 5/02", "lte": "A61B 5/03"}}, {"truss"}),
    ({"class": {"gt": "D2-95", "lt": "D5-46"}}, set()),
    ({"class": {"missing": True}}, {"bottle", "sheet", "long"}),
    ({"date": {"lte": "2021-12-28"}}, {"gear", "copy", "sheet"}),
    ({"date": {"gt": "2021-12-28T12:00:00+01:00"}}, {"copy", "truss", "long"}),
    ({"width": {"gt": 2.5, "lt": 50}}, {"gear", "copy"}),
    ({"width": {"lte": -0.0}}, {"truss", "sheet"}),
    ({"width": {"ne": 12}}, {"gear", "truss", "bottle", "sheet", "long"}),
    ({"assignee": "GRÖSSE gmbh"}, {"gear"}),
    ({"assignee": "Acme\0Inc."}, {"sheet"}),
    ({"number": "8963494"}, {"gear"}),
    ({"title": {"words": '"side view"'}}, {"truss"}),
    ({"title": {"words": "lamps not desk"}}, {"truss"}),
    ({"*": {"words": "batter* or chair"}}, {"gear", "sheet"}),
    ({"title": "View, side: bottle's 'cap' \\ 100%"}, {"bottle"}),
    ({"metadata.label": "theirs"}, {"truss"}),
    ({"ok": False, "document": {"missing": True}}, {"bottle"}),
    ({"line.no": 2, "serials": 1499, "not": {"serials": 1500}}, {"long"}),
    ({"id": [*map(str, range(1200)), "copy"]}, {"copy"}),
]
GEAR = generate_drawing("gear", 1, 500)
TRUSS = generate_drawing("truss", 2, 500)
DEFECT, DEFECT_MASK = generate_defect("crack", 99, 96)
DESCRIPTORS = ["lph-8dnc", "lph-8dc", "cbs"]  # dense under L1, sparse, and with its own distance
SEARCHES = {
    "upload": ("patents", {"image": GEAR}),
    "part": ("patents", {"image": TRUSS[:, 120:], "fold": True}),
    "feedback": ("patents", {"like": ("gear", "truss"), "unlike": "bottle"}),
    "documents": ("patents", {"like": "sheet", "group_by": "document", "facets": True}),
    "grouping": ("patents", {"like": "gear", "group_by": "width", "k": 2, "offset": 1}),
    "cutoff": ("patents", {"like": "gear", "priority_date": "2020-01-01"}),
    "text": ("patents", {"text": "floor lamps"}),
    "text with an image": ("patents", {"text": "lamp", "image": GEAR}),
    "defect": ("defects", {"image": DEFECT, "mask": DEFECT_MASK, "k": 20}),
    "exact": ("defects", {"like": "pit0", "exact": True, "filter": {"label": "pit"}}),
    "shape": ("shapes", {"like": "0"}),
    "other metric": ("descriptors", {"like": "0", "descriptor": "lph-8dnc", "metric": "l2"}),
    **{name: ("descriptors", {"like": "0", "descriptor": name, "k": 3}) for name in DESCRIPTORS},
}


def populate_collections(api):
    api.create_collection("drawings", "patents", neural=True)
    images = {
        "gear": GEAR,
        "copy": np.pad(GEAR, 20, constant_values=255),
        "truss": TRUSS,
        "bottle": generate_drawing("bottle", 3, 500),
        "sheet": draw_sheet(
            (TRUSS, 200, 300, "FIG. 1"), (generate_drawing("gear", 4, 500), 900, 1200, "FIG. 2")
        ),
        "long": generate_drawing("flowchart", 5, 500),
    }
    for name, metadata in PATENTS.items():
        document = {} if name == "bottle" else {"document": f"document-{name[0] < 'm'}"}
        api.add(images[name], "patents", id=name, metadata=metadata, **document)
    api.create_collection("defects", "defects")
    for label in DEFECT_CLASSES:
        for seed in range(4):
            image, mask = generate_defect(label, seed, 96)
            api.add(image, "defects", id=f"{label}{seed}", mask=mask, label=label)
    api.create_collection("shapes", "shapes")
    api.create_collection("shapes", "descriptors", descriptors=DESCRIPTORS)
    for index in range(6):
        star = convert_to_drawing(draw_star([0, 40 + 17 * index, 200 + 9 * index], 5 + index, 50))
        api.add(star, "shapes", id=index)
        api.add(star, "descriptors", id=index)


def build_hnsw_tables(service, name):
    collection = service.get_collection(name)
    signatures = [item["signature"] for item in collection.settings["descriptors"]]
    index_names = signatures if name == "descriptors" else []
    specs = list_index_specs(service.model_cache.get_model(collection), collection, index_names)
    service.distributed_index.build_tables(collection, specs, lambda _: None, is_approximate=True)


@pytest.fixture(scope="module")
def clients(tmp_path_factory, workers):
    directory = tmp_path_factory.mktemp("contract")
    settings = {
        "data": directory / "data",
        "neural_model": str(save_tiny_model(directory / "model", "siglip")),
    }
    with ExitStack() as stack:
        isolate_model_cache(stack.enter_context(pytest.MonkeyPatch.context()), tmp_path_factory)

        def start_service(shard_servers=None):
            index_url = None
            if shard_servers is not None:
                index_url = stack.enter_context(create_database(get_server_url()))
            urls = [stack.enter_context(create_database(url)) for url in shard_servers or ()]
            service = ServiceContext(Settings(**settings, index_url=index_url), workers)
            add_shards(stack.enter_context(service), urls)
            api = InProcessClient(
                create_app(service), base_url="http://127.0.0.1", client=("::1", 1)
            )
            api.service = service
            return stack.enter_context(api)

        by_backend = {
            "shards": start_service(list_shard_server_urls()),
            "coordinator": start_service([]),
            "embedded": start_service(),
        }
        populate_collections(by_backend["embedded"])
        for name in ("patents", "defects", "shapes", "descriptors"):
            run_pending_work(by_backend["embedded"].service, name, JobProgress())
            build_hnsw_tables(by_backend["shards"].service, name)
        yield by_backend


def select_client(clients, backend, monkeypatch):
    if backend == "shards":
        monkeypatch.setattr("shapeseek.distributed.queries.local_search._MAX_LOADED_ROW_COUNT", 0)
        monkeypatch.setattr("shapeseek.distributed.queries.vector_search._EXACT_SCAN_FACTOR", 0.1)
        monkeypatch.setattr("shapeseek.distributed.queries.vector_search._MIN_EXACT_SCAN_COUNT", 0)
        monkeypatch.setattr("shapeseek.distributed.queries.vector_search._MIN_SHARD_LIMIT", 1)
        monkeypatch.setattr("shapeseek.distributed.queries.vector_search._SHARE_DEVIATIONS", 0)
    return clients[backend]


@pytest.fixture(params=["embedded", "coordinator", "shards"])
def client(request, clients, monkeypatch):
    return select_client(clients, request.param, monkeypatch)


@pytest.fixture(params=["coordinator", "shards"])
def distributed_client(request, clients, monkeypatch):
    return select_client(clients, request.param, monkeypatch)


def normalize_response(value, *, is_expected=False):
    """Drop the signed URLs, and make the expected numbers approximate."""
    normalize = partial(normalize_response, is_expected=is_expected)
    if isinstance(value, dict):
        return {
            name: normalize(child)
            for name, child in value.items()
            if not (isinstance(child, str) and "/v1/" in child) and name != "request_id"
        }
    if isinstance(value, list):
        return list(map(normalize, value))
    return pytest.approx(value, abs=2e-3) if is_expected and isinstance(value, float) else value


def assert_same_response(clients, distributed_client, send_request):
    expected = normalize_response(send_request(clients["embedded"]).json(), is_expected=True)
    assert normalize_response(send_request(distributed_client).json()) == expected
    return expected


def search(api, name, **fields):
    return api.send_form(f"/v1/collections/{name}/search", **fields)


@pytest.mark.parametrize(
    ("condition", "expected"), FILTERS, ids=[str(case[0])[:50] for case in FILTERS]
)
def test_search_with_filter_returns_exactly_the_matching_images(client, condition, expected):
    hits = client.search_hits("patents", text="drawing", filter=condition)
    assert {hit["id"] for hit in hits} == expected


def test_search_with_part_confirms_the_sheets_that_contain_it(client):
    hits = client.search_hits("patents", image=TRUSS[:, 120:])
    assert {hit["id"] for hit in hits if hit["confirmed"]} == {"truss", "sheet"}


def test_search_with_selective_filter_still_fills_k(client):
    ids = client.search_ids("defects", like="pit0", k=4, filter={"label": "stain"})
    assert sorted(ids) == [f"stain{seed}" for seed in range(4)]


@pytest.mark.parametrize("case", SEARCHES)
def test_search_in_each_mode_equals_embedded_response(clients, distributed_client, case):
    name, fields = SEARCHES[case]
    expected = assert_same_response(
        clients, distributed_client, partial(search, name=name, **fields)
    )
    assert expected["hits"]


def test_search_with_random_filters_equals_embedded_hits_and_warnings(clients, distributed_client):
    rng = random.Random(0)

    def generate_filter(depth):
        if depth == 0:
            return rng.choice(FILTERS[:-1])[0]
        operands = [generate_filter(depth - 1) for _ in range(2)]
        return rng.choice([{"and": operands}, {"or": operands}, {"not": {"or": operands}}])

    for _ in range(12):
        fields = {"like": "copy", "descriptor": "lph-8dnc", "filter": generate_filter(2)}
        assert_same_response(clients, distributed_client, partial(search, name="patents", **fields))


@pytest.mark.parametrize(
    "condition",
    [
        {"titel": "lamp"},
        {"assignee": {"gt": 5, "lt": 1}, "ok": {"gt": 1}},
        {"class": {"under": "A61B 5/02"}},
    ],
)
def test_search_with_invalid_filter_gives_embedded_error_code(
    clients, distributed_client, condition
):
    expected, actual = (
        assert_status(search(api, "patents", like="gear", filter=condition), 422)
        for api in (clients["embedded"], distributed_client)
    )
    assert actual["code"] == expected["code"]
    assert actual["advice"] == expected["advice"]


def test_classify_equals_embedded_response(clients, distributed_client):
    expected = assert_same_response(
        clients,
        distributed_client,
        lambda api: api.send_form(
            "/v1/collections/defects/classify", image=DEFECT, mask=DEFECT_MASK
        ),
    )
    assert expected["regions"][0]["label"] == "crack"


@pytest.mark.parametrize(
    ("path", "parameters"),
    [
        ("fields", {"values": 2}),
        ("images", {"limit": 2, "offset": 1, "filter": json.dumps({"date": {"missing": False}})}),
        ("regions", {"limit": 3, "after": 2}),
    ],
)
def test_listing_equals_embedded_response(clients, distributed_client, path, parameters):
    url = f"/v1/collections/patents/{path}"
    expected = assert_same_response(
        clients, distributed_client, lambda api: api.get(url, params=parameters)
    )
    assert expected[path]
