"""`shapeseek collections`."""

from collections.abc import Mapping, Sequence
from typing import Any

from shapeseek.cli.context import is_remote, load_command_settings, open_client, open_storage
from shapeseek.cli.options import DataOption, UrlOption
from shapeseek.cli.output import print_table

_COLUMNS = "name", "profile", "documents", "images", "regions"


def list_collections(data: DataOption = None, url: UrlOption = None) -> None:
    """List the collections, with their counts."""
    collections: Sequence[Mapping[str, Any]]
    if is_remote(url, data):
        with open_client(url, data) as client:
            collections = client.collections()
    else:  # an embedded client would import Numba and FAISS, which counting does not need
        with open_storage(load_command_settings(data), must_exist=True) as storage:
            collections = storage.list_collection_sizes()
    print_table(_COLUMNS, ([row.get(column) for column in _COLUMNS] for row in collections))
