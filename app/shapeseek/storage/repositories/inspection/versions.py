"""The versions of a collection's anomaly model. A row is never updated.

Versions that differ only in their threshold or class names share one row of weights. Functions that
write need the collection's row to be locked.
"""

from collections.abc import Collection as Container
from typing import Any, TypedDict

from sqlalchemy import Connection, select

from shapeseek.storage.tables import anomaly_versions as versions
from shapeseek.storage.tables import anomaly_weights as weights


class VersionInfo(TypedDict):
    """The column `anomaly_versions.info`. With the weights, it determines every decision."""

    version: int
    created: float
    digest: str  # of everything that it was trained on and with
    weights: str  # the digest of the weights' training set
    encoder: dict[str, Any]  # the parameters of the neural descriptor
    settings: dict[str, Any]  # serialized `InspectionSettings`
    calibration: dict[str, Any]  # the fields of `Calibration`
    held_out_scores: list[float]
    accepted_count: int
    example_labels: list[str]  # of the weights' defect examples
    confidence_coefficients: list[float] | None
    novelty_limit: float


def list_versions(connection: Connection, collection_key: int) -> list[VersionInfo]:
    """Newest first."""
    query = select(versions.c.info).filter_by(collection_key=collection_key)
    return list(connection.scalars(query.order_by(versions.c.version.desc())))


def find_version(connection: Connection, collection_key: int, version: int) -> VersionInfo | None:
    query = select(versions.c.info).filter_by(collection_key=collection_key, version=version)
    info: VersionInfo | None = connection.scalar(query)
    return info


def insert_version(connection: Connection, collection_key: int, info: VersionInfo) -> None:
    row = {"collection_key": collection_key, "version": info["version"], "info": info}
    connection.execute(versions.insert(), row)


def delete_versions(connection: Connection, collection_key: int, numbers: Container[int]) -> None:
    """Also delete the weights that no remaining version uses."""
    statement = versions.delete().filter_by(collection_key=collection_key)
    connection.execute(statement.where(versions.c.version.in_(numbers)))
    used_digests = {info["weights"] for info in list_versions(connection, collection_key)}
    statement = weights.delete().filter_by(collection_key=collection_key)
    connection.execute(statement.where(weights.c.digest.not_in(used_digests)))


def has_weights(connection: Connection, collection_key: int, digest: str) -> bool:
    query = select(weights.c.digest).filter_by(collection_key=collection_key, digest=digest)
    return connection.scalar(query) is not None


def find_weights(connection: Connection, collection_key: int, digest: str) -> bytes | None:
    query = select(weights.c.data).filter_by(collection_key=collection_key, digest=digest)
    data: bytes | None = connection.scalar(query)
    return data


def insert_weights(connection: Connection, collection_key: int, digest: str, data: bytes) -> None:
    row = {"collection_key": collection_key, "digest": digest, "data": data}
    connection.execute(weights.insert(), row)
