"""The trained models of collections. A model is a set of named parts, each of named arrays."""

from collections import defaultdict
from collections.abc import Mapping

from sqlalchemy import Connection, select

from shapeseek.core.arrays import Array
from shapeseek.storage.array_files import pack_arrays, unpack_arrays
from shapeseek.storage.repositories.collections import (
    Collection,
    ModelInfoUpdate,
    update_model_info,
)
from shapeseek.storage.tables import models

ModelParts = Mapping[str, Mapping[str, Array]]


def save_model(
    connection: Connection, collection: Collection, parts: ModelParts, info: ModelInfoUpdate
) -> None:
    """Store `parts` as the next version, and delete the versions before the served one."""
    version = collection.next_model_version
    arrays = {f"{part}:{name}": array for part in parts for name, array in parts[part].items()}
    row = {"collection_key": collection.key, "version": version, "data": pack_arrays(arrays)}
    connection.execute(models.insert(), row)
    is_obsolete = models.c.version < collection.served_model_version
    connection.execute(models.delete().filter_by(collection_key=collection.key).where(is_obsolete))
    update_model_info(connection, collection, {**info, "version": version})


def model_exists(connection: Connection, collection: Collection, version: int) -> bool:
    """Version 0, the untrained model, has no row and always exists."""
    query = select(models.c.version).filter_by(collection_key=collection.key, version=version)
    return version == 0 or connection.scalar(query) is not None


def load_model(connection: Connection, collection: Collection) -> ModelParts | None:
    """Return the parts of the served model version, or None if it has no row."""
    query = select(models.c.data).filter_by(
        collection_key=collection.key, version=collection.served_model_version
    )
    data = connection.scalar(query)
    if data is None:
        return None
    parts: dict[str, dict[str, Array]] = defaultdict(dict)
    for key, array in unpack_arrays(data).items():
        part, _, name = key.rpartition(":")
        parts[part][name] = array
    return dict(parts)
