"""The same operations on a server and on an embedded client give the same results and errors."""

import io
import zipfile

import pytest

from shapeseek.client import ApiError, Client, Example, PartlyAddedError
from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_defect
from tests.client.conftest import API_KEY
from tests.images import draw_block

# Signed URLs exist only on a server, and the others depend on timing.
MODE_DEPENDENT_FIELDS = {"links", "created", "changed", "model"}


def populate_collections(client):
    shapes = client.create_collection("shapes", "shapes")
    shapes.put_document("part", {"date": "2001-02-03"})
    for index in range(6):
        label = "narrow" if index < 3 else "wide"
        document = "part" if index == 0 else None
        shapes.add(draw_block(40, 8 + 6 * index), id=f"a/{index}?", label=label, document=document)
    defects = client.create_collection("defects", "defects")
    for label in ("pit", "scratch"):
        for seed in range(3):
            pixels, mask = generate_defect(label, seed)
            defects.add(pixels, mask=mask, label=label)
    shapes.settle()
    defects.settle()


@pytest.fixture(scope="module")
def clients(server_address, tmp_path_factory):
    path = tmp_path_factory.mktemp("embedded") / "data"
    with (
        Client(server_address, key=API_KEY, user="ann") as remote_client,
        Client(path=path, settings={"workers": 1}, user="ann") as embedded_client,
    ):
        populate_collections(remote_client)
        populate_collections(embedded_client)
        yield remote_client, embedded_client


def normalize_result(value):
    if isinstance(value, dict):
        fields = value.keys() - MODE_DEPENDENT_FIELDS
        return {field: normalize_result(value[field]) for field in fields}
    if isinstance(value, list | tuple):
        return [normalize_result(item) for item in value]
    return value


def search_shapes(client, *images, **options):
    return client.collection("shapes").search(*images, **options)


def classify_defect(client):
    pixels, mask = generate_defect("pit", 9)
    return client.collection("defects").classify(pixels, mask=mask)


def fetch_thumbnail(client):
    return client.collection("shapes").thumbnail(search_shapes(client, like="a/0?")[0], 64)


def save_and_reload_search(client):
    hits = search_shapes(client, draw_block(40, 9))
    saved = hits.save("Bars", notes="First")
    saved.change(marks={hits[0]["region"]: {"relevant": True}})
    summaries = [(row["title"], row["relevant"]) for row in client.saved_searches()]
    record = client.saved_search(saved.id).record
    saved.delete()
    return summaries, record["hits"], record["user"], list(client.saved_searches())


def import_and_edit_images(client):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zip_file:
        zip_file.writestr("bar/a.png", encode_png(draw_block(10, 50)))
        zip_file.writestr("box/b.png", encode_png(draw_block(30, 30)))
        zip_file.writestr("box/c.png", b"not an image")
    collection = client.collection("imported")
    job = collection.import_archive(archive, {"profile": "shapes"})
    counts = job.wait()
    report = list(job.report())
    collection.delete_image("bar/a.png")
    collection.relabel([region["id"] for region in collection.regions()], "square")
    collection.change({"max_unlabelled": 5})
    state = list(collection.images()), collection.settle()
    collection.delete()
    return counts, report, state


def add_invalid_item(client):
    with pytest.raises(PartlyAddedError) as raised:
        client.collection("shapes").add_many([b"not an image"])
    return str(raised.value)


OPERATIONS = {
    "collections": lambda client: client.collections(),
    "image": lambda client: client.collection("shapes").image("a/0?"),
    "filtered_regions": lambda client: list(client.collection("shapes").regions({"label": "wide"})),
    "search_image": lambda client: search_shapes(client, draw_block(40, 21), k=3, offset=1),
    "search_feedback": lambda client: search_shapes(client, like="a/1?", unlike="a/5?"),
    "search_box": lambda client: search_shapes(
        client, Example(draw_block(50, 50), box=[5, 5, 10, 50])
    ),
    "notebook_html": lambda client: search_shapes(client, like="a/0?", k=2)._repr_html_(),
    "preview": lambda client: client.preview(draw_block(20, 30), profile="shapes"),
    "map_job": lambda client: client.collection("shapes").start("maps", {"side": 2}).wait(),
    "classify": classify_defect,
    "thumbnail": fetch_thumbnail,
    "saved_search": save_and_reload_search,
    "import": import_and_edit_images,
    "add_many": add_invalid_item,
}
INVALID_OPERATIONS = {
    "missing_collection": lambda client: client.collection("missing").search(like="a"),
    "invalid_name": lambda client: client.collection("a b").search(like="a"),
    "missing_image": lambda client: client.collection("shapes").image("missing"),
    "missing_document": lambda client: client.collection("shapes").delete_document("missing"),
    "existing_collection": lambda client: client.create_collection("shapes", "shapes"),
    "invalid_option": lambda client: search_shapes(client, like="a/0?", k=0),
    "unknown_option": lambda client: search_shapes(client, like="a/0?", limit=1),
    "unknown_field": lambda client: search_shapes(client, like="a/0?", filter={"lable": 1}),
    "corrupt_query": lambda client: client.collection("defects").classify(b"not an image"),
    "unknown_route": lambda client: client.call("GET", "/v1/missing"),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation_in_both_modes_returns_equal_results(clients, name):
    remote_result, embedded_result = (OPERATIONS[name](client) for client in clients)
    assert remote_result
    assert normalize_result(embedded_result) == normalize_result(remote_result)


@pytest.mark.parametrize("name", INVALID_OPERATIONS)
def test_invalid_operation_in_both_modes_raises_equal_errors(clients, name):
    errors = []
    for client in clients:
        with pytest.raises(ApiError) as raised:
            INVALID_OPERATIONS[name](client)
        errors.append(vars(raised.value))
    remote_error, embedded_error = errors
    assert embedded_error == remote_error
