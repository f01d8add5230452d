"""Temporary databases on the PostgreSQL servers that the environment names."""

import os
import secrets
from contextlib import contextmanager

import psycopg
import pytest
import sqlalchemy

from shapeseek.services.admin import index_shards


def get_server_url():
    if not (server_url := os.environ.get("SHAPESEEK_TEST_POSTGRES")):
        pytest.skip("SHAPESEEK_TEST_POSTGRES is not set to the URL of a PostgreSQL server")
    return server_url


def list_shard_server_urls():
    if not (urls := os.environ.get("SHAPESEEK_TEST_SHARDS", "").split()):
        pytest.skip("SHAPESEEK_TEST_SHARDS is not set to the URLs of two PostgreSQL servers")
    return urls


def replace_database(url, database_name):
    new_url = sqlalchemy.make_url(url).set(database=database_name)
    return new_url.render_as_string(hide_password=False)


@contextmanager
def create_database(server_url):
    """Yield the URL of a new, empty database, and drop it afterwards."""
    database_name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {database_name}")
        try:
            yield replace_database(server_url, database_name)
        finally:
            connection.execute(f"DROP DATABASE {database_name} WITH (FORCE)")


def add_shards(service, shard_urls):
    for url in shard_urls:
        index_shards.add_shard(service, url)
