"""Saved searches, and their HTML and CSV exports."""

import base64
import csv
import hashlib
import io
import re
from html.parser import HTMLParser

import pytest

from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_defect
from shapeseek.services.admin.api_keys import ApiKeyRequest, create_key
from tests.clients import assert_problem, assert_status, build_form_parts

COLLECTION_URL = "/v1/collections/c"
FRAME, MASK = map(encode_png, generate_defect("pit", 9))
MARKUP = '<img src=x onerror="alert(1)"></style><script>'


def populate_collection(api, **overrides):
    api.create_collection("defects")
    for kind in ("pit", "scratch"):
        for seed in range(2):
            pixels, mask = generate_defect(kind, seed)
            fields = {"label": kind, "metadata": {"line": seed}} | overrides
            api.add(pixels, mask=mask, id=f"{kind}{seed}", **fields)
    return {
        region["image"]: region["id"]
        for region in assert_status(api.get(f"{COLLECTION_URL}/regions"))["regions"]
    }


def save_search(api, **fields):
    saved = assert_status(
        api.send_form(f"{COLLECTION_URL}/searches", image=FRAME, mask=MASK, **fields), 201
    )
    return saved, f"/v1/searches/{saved['id']}"


def list_stored_files(api):
    return sorted(name for name, _ in api.service.files.list_files("searches"))


def read_csv_rows(api, path):
    data = api.get(f"{path}/csv").content
    assert data.startswith(b"\xef\xbb\xbf")
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))


class ParsedHtml(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def find_tags(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def test_save_search_stores_hits_versions_and_query_files(api):
    regions = populate_collection(api)
    api.wait_until_idle()
    query = {"unlike": regions["scratch0"], "filter": {"line": {"lt": 5}}, "k": 2}
    hits = api.search_hits(image=FRAME, mask=MASK, **query)
    assert not list_stored_files(api)
    saved, path = save_search(api, marks={regions["scratch0"]: {"relevant": False}}, **query)
    assert [hit["region"] for hit in saved["hits"]] == [hit["region"] for hit in hits]
    assert [hit["score"] for hit in saved["hits"]] == [hit["score"] for hit in hits]
    assert saved["options"]["filter"] == query["filter"]
    assert saved["versions"]["images"] == 4
    assert saved["versions"]["model"] == assert_status(api.get(COLLECTION_URL))["model"]
    assert "ccm1" in [descriptor["name"] for descriptor in saved["versions"]["descriptors"]]
    upload, negative = saved["examples"]
    assert upload["sha256"] == hashlib.sha256(FRAME).hexdigest()
    assert negative["kind"] == "unlike"
    assert negative["stored"]["id"] == "scratch0"
    assert api.get(saved["marks"][regions["scratch0"]]["links"]["thumbnail"]).status_code == 200
    assert api.get(f"{path}/examples/0").content == FRAME
    assert api.get(f"{path}/examples/0/mask").content == MASK
    assert_problem(api.get(f"{path}/examples/1"), 404, "no-such-example")


def test_change_search_merges_judgments_and_rejects_invalid_changes_whole(api):
    regions = populate_collection(api)
    marks = {regions["pit1"]: {"relevant": True}, regions["scratch0"]: {"relevant": False}}
    _, path = save_search(api, title="Pits", notes="one\ntwo\0", marks=marks)
    marks = {regions["pit1"]: {"note": "deep"}, regions["scratch0"]: None}
    [judgment] = assert_status(api.patch(path, json={"marks": marks}))["marks"].values()
    assert judgment["id"] == "pit1"
    assert judgment["relevant"] is True
    assert judgment["note"] == "deep"
    assert_problem(api.patch(path, json={"hits": []}), 422, "invalid-request")
    response = api.patch(path, json={"title": "x", "marks": {"r-0": {}}})
    assert_problem(response, 404, "no-such-region")
    saved = assert_status(api.get(path))
    assert saved["title"] == "Pits"
    assert saved["notes"] == "one\ntwo\0"


def test_list_searches_returns_summaries_newest_first(api):
    regions = populate_collection(api)
    marks = {regions["pit1"]: {"relevant": True}, regions["scratch0"]: {"relevant": False}}
    older, _ = save_search(api, marks=marks, k=2)
    newer = assert_status(api.send_form(f"{COLLECTION_URL}/searches", like="pit0"), 201)
    summaries = assert_status(api.get("/v1/searches"))["searches"]
    assert [summary["id"] for summary in summaries] == [newer["id"], older["id"]]
    assert [summary["hits"] for summary in summaries] == [3, 2]
    assert [summary["relevant"] for summary in summaries] == [0, 1]
    empty_page = assert_status(api.get("/v1/searches?collection=other"))
    assert empty_page == {"searches": [], "total": 0, "next": None}


def test_delete_search_removes_it_and_its_files(api):
    api.create_collection("defects")
    _, path = save_search(api)
    assert len(list_stored_files(api)) == 2
    assert_status(api.delete(path), 204)
    assert not list_stored_files(api)
    assert_problem(api.get(path), 404, "no-such-search")


def test_save_search_with_invalid_field_stores_nothing(sqlite_client):
    populate_collection(sqlite_client)
    for invalid_fields in ({"filter": {"nothing": 1}}, {"marks": {"r-0": {}}}, {"title": "a\nb"}):
        assert sqlite_client.send_form(
            f"{COLLECTION_URL}/searches", image=FRAME, **invalid_fields
        ).is_client_error
    assert list_stored_files(sqlite_client) == []
    assert assert_status(sqlite_client.get("/v1/searches"))["total"] == 0


def test_saved_search_of_another_user_is_not_found(sqlite_client):
    populate_collection(sqlite_client)
    owner_headers = {"ShapeSeek-User": "examiner-1"}
    saved = assert_status(
        sqlite_client.post(
            f"{COLLECTION_URL}/searches",
            files=build_form_parts(image=FRAME, mask=MASK),
            headers=owner_headers,
        ),
        201,
    )
    path = f"/v1/searches/{saved['id']}"
    suffixes = "", "/report", "/csv", "/examples/0", "/examples/0/mask"
    for other_headers in ({}, {"ShapeSeek-User": "examiner-2"}):
        assert assert_status(sqlite_client.get("/v1/searches", headers=other_headers))["total"] == 0
        for method, suffix in (
            ("PATCH", ""),
            ("DELETE", ""),
            *(("GET", suffix) for suffix in suffixes),
        ):
            response = sqlite_client.request(method, path + suffix, headers=other_headers, json={})
            assert_problem(response, 404, "no-such-search")
    assert all(
        sqlite_client.get(path + suffix, headers=owner_headers).is_success for suffix in suffixes
    )


def test_saved_search_after_deleting_its_hits_keeps_them_without_thumbnails(sqlite_client):
    regions = populate_collection(sqlite_client)
    saved, path = save_search(sqlite_client, like="scratch1")
    assert_status(sqlite_client.delete(f"{COLLECTION_URL}/images/pit0"), 204)
    assert_status(
        sqlite_client.send_form(
            f"{COLLECTION_URL}/images/pit1", "PUT", image=generate_defect("stain", 0)[0]
        )
    )
    hits = {hit["id"]: hit for hit in assert_status(sqlite_client.get(path))["hits"]}
    assert {id: (hit["gone"], "links" in hit) for id, hit in hits.items()} == {
        "pit0": (True, False),
        "pit1": (True, False),
        "scratch0": (False, True),
    }
    assert len(ParsedHtml(sqlite_client.get(f"{path}/report").text).find_tags("img")) == 2
    assert_status(sqlite_client.delete(COLLECTION_URL), 204)
    assert_status(sqlite_client.patch(path, json={"marks": {regions["pit0"]: {"relevant": True}}}))
    report = ParsedHtml(sqlite_client.get(f"{path}/report").text)
    assert len(report.find_tags("img")) == 0
    assert len(report.find_tags("image")) == 1
    assert [row["id"] for row in read_csv_rows(sqlite_client, path)] == [
        hit["id"] for hit in saved["hits"]
    ]


def test_html_report_with_markup_in_text_is_escaped_and_self_contained(sqlite_client):
    regions = populate_collection(
        sqlite_client, label=MARKUP, document=MARKUP, metadata={MARKUP: [MARKUP]}
    )
    marks = {regions["pit0"]: {"relevant": True, "note": MARKUP}}
    _, path = save_search(
        sqlite_client, title=MARKUP, notes=MARKUP, marks=marks, filter={"label": MARKUP}
    )
    response = sqlite_client.get(f"{path}/report")
    page = ParsedHtml(response.text)
    policy = response.headers["content-security-policy"]
    assert MARKUP in page.text
    assert "1 marked relevant" in page.text
    assert not page.find_tags("script")
    assert page.find_tags("polygon")
    sources = [
        attributes.get("src") or attributes["href"]
        for attributes in page.find_tags("img") + page.find_tags("image")
    ]
    assert [source[:22] for source in sources] == ["data:image/png;base64,"] * 5
    [style] = re.findall(r"<style>(.*?)</style>", response.text, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    assert policy.startswith(f"default-src 'none'; img-src data:; style-src 'sha256-{digest}';")
    assert policy in [meta.get("content") for meta in page.find_tags("meta")]


def test_csv_export_with_formula_text_escapes_every_cell(sqlite_client):
    texts = ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\uff1d1"]
    metadata = {f"t{index}": text for index, text in enumerate(texts)}
    metadata |= {"inner": "a;=1\r=2\t =3", "number": -2.5, "plain": 'Größe, "a"\nb-c'}
    regions = populate_collection(sqlite_client, label="=A1", metadata=metadata)
    marks = {regions["scratch1"]: {"relevant": False, "note": "-x"}}
    _, path = save_search(sqlite_client, k=1, offset=1, marks=marks)
    hit, judged_row = read_csv_rows(sqlite_client, path)
    assert [hit[f"metadata.t{index}"] for index in range(len(texts))] == [
        f"'{text}" for text in texts
    ]
    assert hit["rank"] == "2"
    assert hit["label"] == "'=A1"
    assert hit["metadata.inner"] == "a;'=1\r'=2\t' =3"
    assert hit["metadata.number"] == "-2.5"
    assert hit["metadata.plain"] == metadata["plain"]
    assert [judged_row[name] for name in ("rank", "relevant", "note")] == ["", "no", "'-x"]


@pytest.mark.parametrize(
    "annotation",
    [
        {"box": [20, 20, 90, 90]},
        {"polygon": [20, 20, 90, 20, 90, 90]},
        {"rle": {"size": [200, 200], "counts": [4000, 900, 35100]}},
    ],
)
def test_html_report_with_query_annotation_draws_it(sqlite_client, annotation):
    sqlite_client.create_collection("defects")
    saved = assert_status(
        sqlite_client.send_form(f"{COLLECTION_URL}/searches", image=FRAME, **annotation), 201
    )
    page = ParsedHtml(sqlite_client.get(f"/v1/searches/{saved['id']}/report").text)
    assert page.find_tags("rect" if "box" in annotation else "polygon")
    assert "Nothing was found." in page.text


def test_saved_search_with_new_key_follows_owner_and_collection_access(start):
    def use_new_key(owner, **limits):
        key = create_key(api.service, ApiKeyRequest(owner=owner, **limits))[1]
        api.headers["Authorization"] = f"Bearer {key}"

    api = start(api_key="sesame")
    use_new_key("admin", role="admin")
    populate_collection(api)
    use_new_key("ann", role="read")
    saved, path = save_search(api)
    assert_status(api.patch(path, json={"notes": "seen"}))
    use_new_key("ann", role="read", collections=["other"])
    assert assert_status(api.get("/v1/searches"))["total"] == 0
    for response in (
        api.get(f"{path}/report"),
        api.get("/v1/searches?collection=c"),
        api.send_form("/v1/search", image=FRAME, collection="c"),
        api.send_form("/v1/preview", image=FRAME, collection="c"),
        api.send_form("/v1/compare", like=("pit0", "pit1"), collection="c"),
        api.send_form("/v1/describe", image=FRAME, descriptor="cch", collection="c"),
    ):
        assert_problem(response, 403, "other-collection")
    use_new_key("bob", role="admin")
    assert_problem(api.get(path), 404, "no-such-search")
    use_new_key("ann", role="admin")
    assert_status(api.delete(path), 204)
    audit_text = api.get("/v1/audit").text
    assert all(f"{action}-search" in audit_text for action in ("save", "change", "delete"))
    assert saved["id"] in audit_text


def test_save_search_past_owner_quota_is_refused(start):
    api = start(max_saved_bytes=len(FRAME) + len(MASK) + 10_000)
    populate_collection(api)
    _, path = save_search(api)
    api.headers["ShapeSeek-User"] = "another"
    assert_problem(
        api.send_form(f"{COLLECTION_URL}/searches", image=FRAME, notes="n" * 10_000),
        413,
        "too-large",
    )
    del api.headers["ShapeSeek-User"]
    assert_problem(api.patch(path, json={"notes": "n" * 10_000}), 413, "too-large")
    assert_status(api.delete(path), 204)
    save_search(api)
