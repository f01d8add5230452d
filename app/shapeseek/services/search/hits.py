"""Building the hits of a response from ranked rows and their stored regions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection

from shapeseek.patents.figure_citation import get_figure_description
from shapeseek.replies import Hit
from shapeseek.services.context.serializers import build_hit, build_region_reference
from shapeseek.services.search.collection_ranking import PendingHit
from shapeseek.services.search.stored_queries import get_figure_label
from shapeseek.storage.repositories.regions import RegionRecord
from shapeseek.storage.repositories.search.citations import find_citation_links

_NESTED_FIELDS = "pairs", "sheets"  # lists of other regions of the hit's document


def _iterate_nested_regions(hit: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for field in _NESTED_FIELDS:
        yield from hit.get(field, ())


def iterate_hit_regions(hits: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """Yield each hit, and then its `pairs` and `sheets`."""
    for hit in hits:
        yield hit
        yield from _iterate_nested_regions(hit)


def list_region_keys(pending_hits: Sequence[PendingHit]) -> list[int]:
    keys = {key for pending in pending_hits for key, _ in pending.regions}
    for pending in pending_hits:
        keys.update(entry["region"] for entry in _iterate_nested_regions(pending.fields))
    return list(keys)


def cite_region(region: RegionRecord) -> dict[str, Any]:
    """Return the fields of a `Place`, with the figure's label and description if they are known."""
    fields: dict[str, Any] = dict(build_region_reference(region))
    if figure := get_figure_label(region.metadata):
        fields["figure"] = figure
        if description := get_figure_description(region.metadata):
            fields["figure_description"] = description
    return fields


def add_citation_links(
    connection: Connection,
    collection_keys: Mapping[str, int],
    pending_hits: Sequence[PendingHit],
    regions: Mapping[int, RegionRecord],
) -> None:
    """Set `cites` and `cited_by`, where not empty. `collection_keys` is by collection name."""
    hits_by_collection = defaultdict(list)
    for pending in pending_hits:
        key, name = pending.regions[0]
        if document := regions[key].document:
            hits_by_collection[name].append((document, pending))
    for name, hits in hits_by_collection.items():
        documents = [document for document, _ in hits]
        links = find_citation_links(connection, collection_keys[name], documents)
        for document, pending in hits:
            pending.fields.update({field: ids for field, ids in links[document].items() if ids})


def build_hits(
    pending_hits: Sequence[PendingHit],
    regions: Mapping[int, RegionRecord],
    *,
    name_collections: bool,
    fold: bool,
) -> list[Hit]:
    """`regions` has each hit's own region. Any other region that it lacks is omitted."""
    hits = []
    for pending in pending_hits:
        references = [
            cite_region(regions[key]) | ({"collection": name} if name_collections else {})
            for key, name in pending.regions
            if key in regions
        ]
        fields: dict[str, Any] = references[0] | pending.fields
        if fold:
            fields["also_in"] = references[1:]
        for field in fields.keys() & _NESTED_FIELDS:
            fields[field] = [
                entry | cite_region(regions[entry["region"]])
                for entry in fields[field]
                if entry["region"] in regions
            ]
        hits.append(build_hit(regions[pending.regions[0][0]], fields))
    return hits
