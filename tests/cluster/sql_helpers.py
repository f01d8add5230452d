"""Administering a test's PostgreSQL database from outside the product."""

import psycopg
import sqlalchemy


def execute_sql(url, statement):
    """Run `statement` in a session of its own, and return its rows."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def set_database_defaults(url, **settings):
    """The `settings` apply to sessions that start later."""
    name = sqlalchemy.make_url(url).database
    statements = (f"ALTER DATABASE {name} SET {key} = {value}" for key, value in settings.items())
    execute_sql(url, ";".join(statements))


def terminate_sessions(url):
    """End the database's sessions as a restart does, and return their count."""
    statement = """
        SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
        WHERE datname = current_database() AND backend_type = 'client backend'
        AND pid <> pg_backend_pid()
    """
    return len(execute_sql(url, statement))
