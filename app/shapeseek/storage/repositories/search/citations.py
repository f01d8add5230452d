"""Citations between the stored documents of one collection."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, select

from shapeseek.replies.documents import CitationLinks
from shapeseek.storage.repositories.rows import KEYS_PARAMETER, select_by_keys
from shapeseek.storage.tables import document_numbers, documents

_OWN = document_numbers.alias("own_numbers")
_OTHER = document_numbers.alias("other_numbers")
_LINKED = documents.alias("linked_documents")
_LINKS = (
    select(documents.c.id, _OWN.c.is_citation, _LINKED.c.id)
    .join_from(documents, _OWN, _OWN.c.document_key == documents.c.key)
    .join(
        _OTHER,
        (_OTHER.c.collection_key == documents.c.collection_key)
        & (_OTHER.c.number == _OWN.c.number)
        & (_OTHER.c.is_citation != _OWN.c.is_citation),
    )
    .join(_LINKED, _LINKED.c.key == _OTHER.c.document_key)
    .where(
        documents.c.collection_key == bindparam("collection"),
        documents.c.id.in_(KEYS_PARAMETER),
        _LINKED.c.key != documents.c.key,
    )
)


def find_citation_links(
    connection: Connection, collection_key: int, document_ids: Sequence[str]
) -> dict[str, CitationLinks]:
    """Return, for each of `document_ids`, the stored documents that it cites and that cite it."""
    links = {id: CitationLinks(cites=[], cited_by=[]) for id in document_ids}
    rows = select_by_keys(connection, _LINKS, list(links), collection=collection_key)
    for id, is_citation, linked_id in sorted(set(map(tuple, rows))):
        links[id]["cites" if is_citation else "cited_by"].append(linked_id)
    return links
