"""Filters by words, numbers and typed classes; citations; and facets. On each database."""

import json
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command, config

from shapeseek.core.settings import Settings
from shapeseek.core.words import Phrase, compute_text_digest
from shapeseek.index.catalog.facets import merge_facets
from shapeseek.index.filters.evaluation import compute_filter_mask
from shapeseek.services.admin.backup import create_backup, restore_backup
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.storage.database import DATABASE_FILE, Database
from shapeseek.storage.migration import get_migrations_directory
from shapeseek.storage.repositories.search.citations import find_citation_links
from shapeseek.storage.repositories.search.texts import find_text_digests
from tests.clients import assert_problem, assert_status
from tests.images import draw_block

URL = "/v1/collections/c"
DOCUMENTS = {
    "a": {
        "number": "USD0911448",
        "title": "Pump housings",
        "captions": ["FIG. 1 is a side view of a café table", "FIG. 2 is a top view"],
        "class": ["D14-486"],
        "locarno": "14-04",
        "date": "2021-02-23",
        "assignee": ["Acme Inc."],
        "citations": ["US08963494", "EP2850716", "US01111111"],
    },
    "b": {
        "number": "US08963494",
        "title": "Housing",
        "captions": ["the " * 200 + "view of the side " + "the " * 300 + "end"],
        "class": ["D14/490", "D14/496"],
        "date": "2015-02-24",
        "assignee": ["Acme Inc.", "Bolt AG"],
    },
    "c": {"title": 'Case for 12" batteries', "class": "D2-908", "note": "電池外壳 1e5x"},
    "EP2850716B1": {"cpc": ["H02J 7/00"], "date": "2015-03-25"},
}
IDS = dict(zip("abce", DOCUMENTS, strict=True))


def populate_collection(api):
    api.create_collection("shapes")
    for index, (image_id, document) in enumerate(IDS.items()):
        api.add(draw_block(5 + index, 20), id=image_id, document=document)
        assert_status(
            api.put(f"{URL}/documents/{document}", json={"metadata": DOCUMENTS[document]})
        )
    return api


def request_images(api, condition):
    return api.get(f"{URL}/images", params={"filter": json.dumps(condition)})


def list_ids(api, condition):
    images = assert_status(request_images(api, condition))["images"]
    return "".join(sorted(image["id"] for image in images))


def assert_matches(api, cases):
    """One service answers all cases, since starting it takes longer than they do."""
    assert [(condition, list_ids(api, condition)) for condition, _ in cases] == cases


def test_filter_words_selects_expected_images(api):
    titles = {
        "HOUSING": "ab",
        "housing and pump": "a",
        "housing not pump": "b",
        "housing -pump": "b",
        "pump - housing": "a",
        "not housing": "c",
        "pump housing or battery": "ac",
        "not (pump or case)": "b",
        "“pump housing”": "a",
        '"housing pump"': "",
        "hous*": "ab",
        "batteri*": "c",
        "hous": "",
        "table": "",
        "title:pump": "",
        "pump' | !x <-> ^y NEAR\0": "",
    }
    cases = [({"title": {"words": text}}, ids) for text, ids in titles.items()]
    cases += [
        ({"captions": {"words": '"side view" cafe top'}}, "a"),
        ({"captions": {"words": '"the the end" "view of the side"'}}, "b"),
        ({"captions": {"words": '"table fig"'}}, ""),
        ({"note": {"words": "外壳 1e5x"}}, "c"),
        ({"note": {"words": "壳外 or 1e5"}}, ""),
        ({"*": {"words": "acme not bolt"}}, "a"),
        ({"*": "table or 電池"}, "ac"),
        ({"title": "housing"}, "ab"),
        ({"title": {"eq": "housing"}}, "b"),
        ({"title": 'Case for 12" batteries'}, "c"),
    ]
    assert_matches(populate_collection(api), cases)


def test_filter_typed_number_or_class_selects_expected_images(sqlite_client):
    cases = [
        ({"number": "D911448"}, "a"),
        ({"number": ["D911,448 S", "8,963,494"]}, "ab"),
        ({"number": "EP 2 850 716"}, "e"),
        ({"number": "911448"}, ""),
        ({"citations": "US 8,963,494 B2"}, "a"),
        ({"class": "D14486"}, "a"),
        ({"class": "D14-490"}, "b"),
        ({"class": "D2, D14"}, "abc"),
        ({"class": {"under": "D2, D14486"}}, "ac"),
        ({"class": {"eq": "D14"}}, ""),
        ({"class": "D14/487-495"}, "b"),
        ({"class": "D14/491-495"}, ""),
        ({"class": {"gte": "D14480", "lt": "D14/490"}}, "a"),
        ({"class": "14-04"}, "a"),
        ({"locarno": "1404"}, "a"),
        ({"locarno": "14"}, "a"),
        ({"class": "h02j"}, "e"),
    ]
    assert_matches(populate_collection(sqlite_client), cases)


def test_filter_invalid_words_or_class_names_cause(sqlite_client):
    api = populate_collection(sqlite_client)
    messages = {
        "": "a word is expected",
        "pump or": "a word is expected",
        "and pump": "no word before",
        '"pump': "unclosed quotation",
        "(pump": "without its `)`",
        "pump)": "without its `(`",
        "ho*ing": "only at the end",
        "(" * 5000: "more than 200",
    }
    for text, message in messages.items():
        response = request_images(api, {"title": {"words": text}})
        assert message in assert_problem(response, 422, "invalid-filter")
    response = request_images(api, {"label": {"words": "pit"}})
    assert "built-in" in assert_problem(response, 422, "invalid-filter")
    response = request_images(api, {"class": "D1448"})
    assert "D1-448 or D14-48" in assert_problem(response, 422, "ambiguous-class")


def test_search_value_that_is_only_a_word_warns(sqlite_client):
    api = populate_collection(sqlite_client)
    response = api.send_form(f"{URL}/search", image=draw_block(9, 20), filter={"assignee": "acme"})
    assert "no-exact-match" in [warning["code"] for warning in assert_status(response)["warnings"]]


def test_filter_words_follows_every_write(api):
    populate_collection(api)
    condition = {"title": {"words": "valve"}}
    change = {"metadata": {"title": "A valve"}}
    assert_status(api.patch(f"{URL}/documents/a", json=change))
    assert list_ids(api, condition) == "a"
    assert_status(api.patch(f"{URL}/images/a", json={"metadata": {"title": "Lid"}}))
    assert list_ids(api, condition) == ""
    assert list_ids(api, {"title": {"words": "lid"}}) == "a"
    added = api.add(draw_block(15, 20), id="d", metadata={"title": "Valves"})
    assert list_ids(api, condition) == "d"
    region_url = f"{URL}/regions/{added['regions'][0]['id']}"
    assert_status(api.patch(region_url, json={"metadata": {"title": "Tap"}}))
    assert list_ids(api, {"title": {"words": "tap"}}) == "d"
    assert_status(api.delete(f"{URL}/documents/a"), 204)
    key = api.service.get_collection("c").key
    assert find_text_digests(api.service.database, key, Phrase(("lid",))) == []


def test_delete_collection_erases_indexed_words_from_file(sqlite_client):
    api = populate_collection(sqlite_client)
    path = api.service.settings.data / DATABASE_FILE
    assert_status(api.delete(URL), 204)
    assert api.service.database.truncate_wal()
    assert b"ousing" not in path.read_bytes()
    assert api.service.database.check_integrity() == []


def test_restore_backup_keeps_word_and_number_indexes(start, database_url, tmp_path):
    source = populate_collection(start())
    create_backup(source.service, tmp_path / "backup", None)
    settings = {"data": tmp_path / "restored", "database_url": database_url}
    with StorageContext(Settings(**settings)) as storage:
        restore_backup(storage, tmp_path / "backup", None)
    api = start(**settings)
    assert list_ids(api, {"title": {"words": "pump"}}) == "a"
    assert assert_status(api.get(f"{URL}/documents/b"))["cited_by"] == ["a"]


def test_migration_indexes_stored_metadata(database_url, tmp_path):
    url = sa.make_url(database_url or f"sqlite:///{tmp_path / DATABASE_FILE}")
    url = url.set(drivername="postgresql+psycopg") if database_url else url
    collection = {"name": "c", "folder": "f", "profile": "drawings", "settings": {}, "model": {}}
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        options = config.Config(attributes={"connection": connection})
        options.set_main_option("script_location", str(get_migrations_directory()))
        command.upgrade(options, "0003")
        schema = sa.MetaData()
        schema.reflect(connection)
        row = collection | {"key": 1, "revision": 0, "created": 1}
        connection.execute(schema.tables["collections"].insert(), row)
        rows = [{"collection_key": 1, "id": id, "metadata": DOCUMENTS[id]} for id in DOCUMENTS]
        connection.execute(schema.tables["documents"].insert(), rows)
    with closing(Database(database_url, tmp_path)) as database:
        digests = find_text_digests(database, 1, Phrase(("pump",)))
        with database.begin_snapshot_read() as connection:
            links = find_citation_links(connection, 1, ["a"])
    assert digests == [compute_text_digest("Pump housings")]
    assert links["a"]["cites"] == ["EP2850716B1", "b"]


@pytest.mark.parametrize(("number", "expected"), [("D911,448", ["a"]), ("2850716", [IDS["e"]])])
def test_list_documents_typed_number_finds_document(api, number, expected):
    page = assert_status(populate_collection(api).get(f"{URL}/documents?number={number}"))
    assert [document["id"] for document in page["documents"]] == expected
    assert page["total"] == 1


def test_get_document_links_only_stored_citations_of_its_collection(api):
    populate_collection(api)
    api.create_collection("shapes", "other")
    assert_status(api.put("/v1/collections/other/documents/US1111111", json={}), 201)
    assert assert_status(api.get(f"{URL}/documents/a"))["cites"] == ["EP2850716B1", "b"]
    assert assert_status(api.get(f"{URL}/documents/b"))["cited_by"] == ["a"]
    assert_status(api.patch(f"{URL}/documents/a", json={"metadata": {"citations": None}}))
    assert assert_status(api.get(f"{URL}/documents/b"))["cited_by"] == []


def test_count_facets_counts_each_document_once(sqlite_client):
    api = populate_collection(sqlite_client)
    api.add(draw_block(15, 20), document="a")
    with api.service.index_cache.acquire_for_read(api.service.get_collection("c")) as index:
        catalog = index.catalog
        counts, empty_counts = (
            catalog.count_facets(compute_filter_mask(catalog, condition), None)
            for condition in ({"not": {"document": "c"}}, {"id": "z"})
        )
    facets = merge_facets([counts])
    empty_facets = merge_facets([empty_counts])
    pairs = {name: [tuple(entry.values()) for entry in facets[name]] for name in facets}
    assert pairs["main_class"] == [("D14", 2), ("H02J", 1)]
    assert pairs["year"] == [("2015", 2), ("2021", 1)]
    assert pairs["assignee"] == [("Acme Inc.", 2), ("Bolt AG", 1), (None, 1)]
    assert empty_facets["year"] == []
    assert merge_facets([counts, counts], 1)["year"] == [{"value": "2015", "count": 4}]
