"""Alembic's entry point. ShapeSeek runs it at start, inside a transaction of its own."""

from alembic import context

from shapeseek.storage.tables import SCHEMA

context.configure(connection=context.config.attributes["connection"], target_metadata=SCHEMA)
with context.begin_transaction():
    context.run_migrations()
