"""Filling a document's metadata from the front page of a PDF."""

import io
import zipfile

import pytest

from shapeseek.patents.figure_citation import get_figure_description
from tests.clients import assert_status
from tests.patents.pdfs import EP_GRANT, US_DESIGN, US_GRANT, encode_text_pdf, replace_text

URL = "/v1/collections/c"
DESIGN_PDF = encode_text_pdf(US_DESIGN)
DESIGN_ID = "USD0654321"
DOUBTFUL_PDF = encode_text_pdf(replace_text(US_DESIGN, "Feb. 21", "Feb. 22"))  # not a Tuesday


@pytest.fixture
def client(sqlite_client):
    sqlite_client.create_collection("drawings")
    return sqlite_client


def get_document(api, id=DESIGN_ID):
    return assert_status(api.get(f"{URL}/documents/{id}"))


def change_document(api, metadata, method="PATCH", status=200):
    response = api.request(method, f"{URL}/documents/{DESIGN_ID}", json={"metadata": metadata})
    return assert_status(response, status)


def finish_job(api, response):
    """Return the entries of the job's report."""
    job = api.wait_for_job(assert_status(response, 202))
    assert job["state"] == "done", job
    return assert_status(api.get(f"/v1/jobs/{job['id']}/report"))["files"]


def import_files(api, files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zip_file:
        for name, data in files.items():
            zip_file.writestr(zipfile.ZipInfo(name), data)
    return finish_job(api, api.send_form(f"{URL}/imports", archive=archive.getvalue()))


def test_add_pdf_without_document_fills_new_document_once(api):
    api.create_collection("drawings")
    image = api.add(DESIGN_PDF)
    repeated = assert_status(api.send_form(f"{URL}/images", image=DESIGN_PDF), 200)
    document = get_document(api)
    assert repeated["id"] == image["id"]
    assert document["images"] == [image["id"]]
    assert document["metadata"]["date"] == "2012-02-21"
    assert document["sources"]["date"] == "text-layer"
    description = get_figure_description(image["metadata"] | {"figure": "2"})
    assert description == "a left side view thereof"
    assert api.search_ids(image=DESIGN_PDF, filter={"title": "teapots"}) == [image["id"]]


def test_add_pdf_that_is_no_patent_has_no_document(client):
    assert client.add(encode_text_pdf([(78, 85, "A memorandum")]))["document"] is None


def test_add_pdf_doubtful_date_is_empty_and_reported_until_user_sets_it(client):
    image = client.add(DOUBTFUL_PDF)
    assert "date" not in image["metadata"]
    assert "date" in image["doubts"]
    assert "date" in get_document(client)["doubts"]
    assert "date" not in change_document(client, {"date": "2012-02-21"})["doubts"]


@pytest.mark.parametrize("is_user_first", [True, False])
def test_user_date_wins_in_either_order(client, is_user_first):
    if is_user_first:
        change_document(client, {"date": "2013-01-01"}, "PUT", 201)
    client.add(DESIGN_PDF)
    if not is_user_first:
        change_document(client, {"date": "2013-01-01"})
    document = get_document(client)
    assert document["metadata"]["date"] == "2013-01-01"
    assert document["sources"]["date"] == "user"
    assert document["metadata"]["title"] == "TEAPOT"
    assert "first_publication_date" not in document["metadata"]


@pytest.mark.parametrize("is_repeat", [True, False])
def test_add_pdf_with_own_date_inherits_no_copy_of_read_date(client, is_repeat):
    if is_repeat:
        client.add(DESIGN_PDF)
    response = client.send_form(f"{URL}/images", image=DESIGN_PDF, metadata={"date": "2013-01-01"})
    assert response.json()["metadata"]["date"] == "2013-01-01"
    assert "first_publication_date" not in response.json()["metadata"]


def test_job_reread_keeps_user_values_and_removals(client):
    client.add(DESIGN_PDF)
    change_document(client, {"title": "Kettle", "locarno": None}, "PUT")
    finish_job(client, client.post(f"{URL}/front-pages?reread=true"))
    metadata = get_document(client)["metadata"]
    assert metadata["title"] == "Kettle"
    assert "locarno" not in metadata
    assert metadata["class"] == ["D7-312"]


def test_put_image_with_other_patent_replaces_read_fields(client):
    client.add(DESIGN_PDF, id="a", document="d")
    assert_status(client.send_form(f"{URL}/images/a", "PUT", image=encode_text_pdf(US_GRANT)))
    metadata = get_document(client, "d")["metadata"]
    assert metadata["title"] == "GEAR PUMP"
    assert "locarno" not in metadata


def test_put_image_with_other_patent_leaves_derived_document(client):
    client.add(DESIGN_PDF, id="a")
    response = client.send_form(f"{URL}/images/a", "PUT", image=encode_text_pdf(EP_GRANT))
    assert assert_status(response)["document"] == "EP1234567B1"


def test_add_two_patents_to_one_document_keeps_only_earliest_dates(client):
    client.add(DESIGN_PDF, document="d")
    client.add(encode_text_pdf(US_GRANT), document="d")
    document = get_document(client, "d")
    assert "date" not in document["metadata"]
    assert "disagree" in document["doubts"]["date"]
    assert document["metadata"]["first_publication_date"] == "2008-09-11"


def test_patch_image_to_other_document_fills_it(client):
    client.add(DESIGN_PDF, id="a")
    assert_status(client.patch(f"{URL}/images/a", json={"document": "d"}))
    assert get_document(client, "d")["metadata"]["title"] == "TEAPOT"


def test_import_reports_doubts_and_later_manifest_wins(client):
    [entry] = import_files(client, {"x.pdf": DOUBTFUL_PDF})
    assert "Left `date` empty" in entry["detail"]
    manifest = "file,document,title\nx.pdf,x,Kettle\n"
    entries = import_files(client, {"x.pdf": DOUBTFUL_PDF, "manifest.csv": manifest})
    assert [entry["outcome"] for entry in entries] == ["updated"]
    assert assert_status(client.get(f"{URL}/images/x.pdf"))["metadata"]["title"] == "Kettle"


def test_job_fills_pdf_that_was_stored_unread(api, monkeypatch):
    api.create_collection("drawings")
    with monkeypatch.context() as patch:
        patch.setattr("shapeseek.services.bibliography.front_pages.read_pdf", lambda *_: None)
        assert api.add(DESIGN_PDF, id="a")["document"] is None
    [first] = finish_job(api, api.post(f"{URL}/front-pages"))
    [second] = finish_job(api, api.post(f"{URL}/front-pages"))
    assert first["outcome"] == "updated"
    assert second["outcome"] == "repeat"
    assert api.search_ids(image=DESIGN_PDF, filter={"number": "D654,321"}) == ["a"]


def test_job_restores_figure_label_of_stored_pdf(client, real_data):
    [region] = client.add((real_data / "documents/USD888152.pdf").read_bytes(), pages=2)["regions"]
    region_url = f"{URL}/regions/{region['id']}"
    assert_status(client.patch(region_url, json={"metadata": {"figure": None}}))
    finish_job(client, client.post(f"{URL}/front-pages?reread=true"))
    metadata = assert_status(client.get(region_url))["metadata"]
    assert metadata["figure"] == "1"
    assert get_figure_description(metadata).startswith("a perspective view of a pencil sharpener")
