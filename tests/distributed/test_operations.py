"""Writes, rebalancing and failures, on a coordinator with real shards."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg
import pytest
import sqlalchemy

from shapeseek.core.errors import InvalidInputError
from shapeseek.distributed.queries.vector_search import ShardPlan
from shapeseek.distributed.tables import registry
from shapeseek.ranking.factory import create_default_ranker
from shapeseek.services.admin import index_shards
from shapeseek.services.indexing.distributed_tables import update_distributed_tables
from shapeseek.services.indexing.snapshot_builder import build_snapshot, check_snapshot
from tests.clients import assert_problem, assert_status, run_command
from tests.databases import add_shards, replace_database
from tests.images import draw_block

URL = "/v1/collections/c"
IMAGE_COUNT = 12
ALL_IDS = sorted(map(str, range(IMAGE_COUNT)))


@pytest.fixture
def start_replica(index_url, shard_urls, start):
    """Its fixtures are ordered so that the services stop before the databases are dropped."""
    return lambda **settings: start(index_url=index_url, **{"background": False} | settings)


def populate_collection(api):
    api.create_collection("shapes", descriptors=["ccm2"])
    for index in range(IMAGE_COUNT):
        api.add(draw_block(10 + 3 * index, 20), id=index, metadata={"lot": index % 2})
    assert search_all(api) == ALL_IDS
    return api


@pytest.fixture
def api(start_replica, shard_urls):
    replica = start_replica()
    add_shards(replica.service, shard_urls)
    return populate_collection(replica)


def send_search(api, **fields):
    return api.send_form(f"{URL}/search", image=draw_block(10, 20), k=100, **fields)


def search_all(api, **fields):
    return sorted(hit["id"] for hit in assert_status(send_search(api, **fields))["hits"])


def list_tables(api):
    with api.service.distributed_index.coordinator.begin() as connection:
        return registry.list_tables(connection)


def execute_sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def list_stored_tables(url):
    query = "SELECT tablename FROM pg_tables WHERE schemaname = 'shapeseek_data'"
    return [name for (name,) in execute_sql(url, query) if name != "revisions"]


def count_stored_rows(url):
    return [
        execute_sql(url, f"SELECT count(*) FROM shapeseek_data.{name}")[0][0]
        for name in list_stored_tables(url)
    ]


def set_availability(url, is_available):
    name = sqlalchemy.make_url(url).database
    server_url = replace_database(url, "postgres")
    execute_sql(server_url, f"ALTER DATABASE {name} ALLOW_CONNECTIONS {is_available}")
    execute_sql(
        server_url,
        f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'",
    )


def drop_obsolete_tables(api, monkeypatch):
    monkeypatch.setattr("shapeseek.distributed.tables.cleanup._GRACE_SECONDS", 0)
    api.service.distributed_index.drop_obsolete_tables()


def test_writes_through_one_replica_are_searchable_through_another(api, start_replica, shard_urls):
    other = start_replica()
    table_ids = [table.id for table in list_tables(api)]
    api.add(draw_block(30, 30), id="new", metadata={"lot": 7})
    assert search_all(other, filter={"lot": 7}) == ["new"]
    assert_status(other.patch(f"{URL}/images/3", json={"metadata": {"lot": 7}}))
    assert_status(other.delete(f"{URL}/images/new"), 204)
    assert search_all(api, filter={"lot": 7}) == ["3"]
    assert [table.id for table in list_tables(api)] == table_ids  # nothing was rebuilt
    first_count, second_count = (count_stored_rows(url)[0] for url in shard_urls)
    assert first_count + second_count == IMAGE_COUNT
    assert min(first_count, second_count) > 0


def test_concurrent_writers_each_find_their_own_write(api, start_replica):
    replicas = [api, start_replica(database_connections=2)]

    def add_and_search(index):
        replicas[index % 2].add(draw_block(20, 21 + index), id=f"new{index}")
        return search_all(replicas[1 - index % 2], filter={"id": f"new{index}"})

    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(add_and_search, range(8)))
    assert results == [[f"new{index}"] for index in range(8)]
    assert len(search_all(api)) == IMAGE_COUNT + 8


def test_search_with_shard_down_gives_503_and_then_recovers(api, shard_urls):
    set_availability(shard_urls[1], False)
    api.add(draw_block(30, 30), id="new")
    detail = assert_problem(send_search(api), 503, "index-unavailable")
    assert "127.0.0.1" not in detail
    states = [shard["state"] for shard in index_shards.describe_index(api.service)["shards"]]
    assert states == ["up", "down"]
    set_availability(shard_urls[1], True)
    assert search_all(api) == [*ALL_IDS, "new"]


def test_search_after_shard_or_coordinator_is_emptied_rebuilds_it(api, shard_urls, index_url):
    execute_sql(shard_urls[0], "DROP SCHEMA shapeseek_data CASCADE; DROP EXTENSION vector")
    assert search_all(api) == ALL_IDS
    execute_sql(index_url, "DROP SCHEMA shapeseek, shapeseek_data CASCADE")
    assert search_all(api) == ALL_IDS
    add_shards(api.service, shard_urls)
    assert len(index_shards.describe_index(api.service)["shards"]) == 2


def test_search_after_shard_falls_back_applies_log_again(api, shard_urls):
    for name in list_stored_tables(shard_urls[0]):
        execute_sql(shard_urls[0], f"DELETE FROM shapeseek_data.{name}")
    execute_sql(shard_urls[0], "UPDATE shapeseek_data.revisions SET revision = 0")
    assert search_all(api) == ALL_IDS


def test_search_with_tables_ahead_of_database_rebuilds_them(api, shard_urls):
    for url in shard_urls:
        execute_sql(url, "UPDATE shapeseek_data.revisions SET revision = 1000")
    api.add(draw_block(30, 30), id="new")
    assert search_all(api) == [*ALL_IDS, "new"]


def test_check_with_missing_rows_reports_and_rebuilds(api, shard_urls):
    for name in list_stored_tables(shard_urls[0]):
        execute_sql(shard_urls[0], f"DELETE FROM shapeseek_data.{name}")
    assert len(check_snapshot(api.service, api.service.get_collection("c"))) == 2
    assert search_all(api) == ALL_IDS


def test_add_shard_command_rebalances_while_searches_go_on(
    start_replica, index_url, shard_urls, monkeypatch
):
    api = populate_collection(start_replica(background=True, snapshot_regions=IMAGE_COUNT))
    add_shards(api.service, shard_urls[:1])
    environment = {
        "SHAPESEEK_INDEX_URL": index_url,
        "SHAPESEEK_DATA": str(api.service.settings.data),
    }
    output = run_command("index", "add-shard", shard_urls[1], **environment).stdout
    assert "Collections to rebalance: 1." in output
    while assert_status(api.get(URL))["pending"]:
        assert search_all(api) == ALL_IDS
    drop_obsolete_tables(api, monkeypatch)
    status = json.loads(run_command("index", "status", "--json", **environment).stdout)
    assert status["tables"][-1]["shards"] == [1, 2]
    assert list_tables(api)[-1].state == "ready"
    assert search_all(api) == ALL_IDS


def test_remove_shard_when_dead_rebuilds_on_the_others(api, shard_urls, monkeypatch):
    set_availability(shard_urls[0], False)
    index_shards.remove_shard(api.service, shard_urls[0])
    build_snapshot(api.service, api.service.get_collection("c"))
    assert search_all(api) == ALL_IDS
    for _ in range(2):  # the server is dropped after its last table
        drop_obsolete_tables(api, monkeypatch)
    assert [shard["id"] for shard in index_shards.describe_index(api.service)["shards"]] == [2]
    assert count_stored_rows(shard_urls[1]) == [IMAGE_COUNT] * 2


def test_search_of_large_collection_without_tables_gives_503_until_job_ends(api, monkeypatch):
    monkeypatch.setattr("shapeseek.distributed.index._MAX_INLINE_REGION_COUNT", 1)
    index_shards.discard_tables(api.service)
    assert_problem(send_search(api), 503, "index-building")
    collection = api.service.get_collection("c")
    update_distributed_tables(api.service, collection)
    assert assert_status(api.get(URL))["pending"]
    build_snapshot(api.service, collection)
    assert search_all(api) == ALL_IDS


def test_deleted_collection_leaves_nothing_on_any_node(api, shard_urls, index_url):
    assert_status(api.delete(URL), 204)
    api.service.distributed_index.drop_obsolete_tables()
    assert list(map(list_stored_tables, shard_urls)) == [[], []]
    assert execute_sql(index_url, "SELECT * FROM shapeseek.field_sets") == []


def test_nearest_neighbor_query_runs_concurrently_and_returns_no_vectors(api):
    collection = api.service.get_collection("c")
    [spec] = create_default_ranker(
        api.service.model_cache.get_model(collection), collection
    ).index_specs
    with api.service.index_cache.acquire_for_read(collection, [spec]) as view:
        mask = view.catalog.get_field("lot").match_number_range("n", 0, 1)
        plans = {1: ShardPlan(is_exact=False, limit=500), 2: ShardPlan(is_exact=True, limit=500)}
        query = view.get_vector_index(spec).format_query(
            f"embedding <-> '{np.zeros(64).tolist()}'", plans, mask
        )
    with api.service.distributed_index.coordinator.begin() as connection:
        lines = [line.strip() for (line,) in connection.execute(f"EXPLAIN VERBOSE {query}")]
    remote_queries = [line for line in lines if line.startswith("Remote SQL")]
    assert sum("Async Foreign Scan" in line for line in lines) == 2
    assert all(
        "terms @@" in line and "GROUP BY" in line and "LIMIT 500" in line for line in remote_queries
    )


def test_coordinator_of_another_installation_is_refused(api, start_replica, tmp_path):
    with pytest.raises(InvalidInputError, match="another installation"):
        start_replica(data=tmp_path / "other", background=True)


@pytest.mark.parametrize(("database", "message"), [("absent", "does not exist"), ("", "database")])
def test_add_shard_with_bad_url_names_cause_and_adds_nothing(
    start_replica, shard_urls, database, message
):
    service = start_replica().service
    with pytest.raises(InvalidInputError, match=message):
        index_shards.add_shard(service, replace_database(shard_urls[0], database))
    assert index_shards.describe_index(service)["shards"] == []


def test_remove_shard_accepts_the_address_that_status_prints(start_replica, shard_urls):
    service = start_replica().service
    url = sqlalchemy.make_url(shard_urls[0])
    host = f"{url.host}:{url.port}"
    address, _ = index_shards.add_shard(service, shard_urls[0].replace(host, f"{host},{host}"))
    assert address == f"postgresql://{host},{host}/{url.database}"
    assert index_shards.remove_shard(service, address)[0] == address


def test_search_after_embedded_snapshot_builds_exact_table_then_job_adds_hnsw(
    start_replica, start, monkeypatch
):
    embedded = populate_collection(
        start(background=False, snapshot_regions=IMAGE_COUNT, index_url=None)
    )
    build_snapshot(embedded.service, embedded.service.get_collection("c"))
    api = start_replica(snapshot_regions=IMAGE_COUNT)
    assert search_all(api) == ALL_IDS
    collection = api.service.get_collection("c")
    drop_obsolete_tables(api, monkeypatch)
    assert api.service.distributed_index.refresh_status(collection).needs_rebuild
    build_snapshot(api.service, collection)
    drop_obsolete_tables(api, monkeypatch)
    assert not api.service.distributed_index.refresh_status(collection).needs_rebuild
    assert sorted(table.is_approximate for table in list_tables(api)) == [False, True]
