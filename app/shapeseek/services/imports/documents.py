"""Merging an import's metadata into stored documents."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import batched

from shapeseek.core.errors import InvalidInputError, NotFoundError, ShapeSeekError
from shapeseek.core.types import validate_model
from shapeseek.importers.directory_layout import normalize_path
from shapeseek.importers.import_plan import ImportPlan, ReportEntry
from shapeseek.patents.numbers import is_same_kind, list_number_candidates, parse_patent_number
from shapeseek.services.collections.documents import DocumentChange, change_documents
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.storage.repositories.documents import list_document_ids

_DOCUMENT_BATCH_SIZE = 200  # documents per commit, which blocks other writes

PatentNumber = tuple[str, str]


class DocumentIndex:
    """Finds stored documents by id, matching patent numbers however they are spelled."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids: dict[str, list[str]] = defaultdict(list)
        self._kinds_and_ids: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for id in ids:
            for key in {id, normalize_path(id)}:
                self._ids[key].append(id)
            if number := parse_patent_number(id):
                self._kinds_and_ids[number[0]].append((number[1], id))

    def _find_number(self, number: PatentNumber | None) -> list[str]:
        """An equal kind code is preferred to one that omits a part."""
        if number is None:
            return []
        key, kind_code = number
        candidates = self._kinds_and_ids.get(key, [])
        exact_ids = [id for other, id in candidates if kind_code and other == kind_code]
        return exact_ids or [id for other, id in candidates if is_same_kind(other, kind_code)]

    def find_ids(self, reference: str) -> list[str]:
        if ids := (
            self._ids.get(reference)
            or self._ids.get(normalize_path(reference.removesuffix(".pdf")))
            or self._find_number(parse_patent_number(reference))
        ):
            return ids
        # US sources omit the country code. Other offices reuse the same numbers.
        matches = {
            number[0]: ids
            for number in list_number_candidates(reference)
            if (ids := self._find_number(number))
        }
        if not matches:
            raise NotFoundError(
                "no-such-document",
                f"The collection has no document {reference!r}.",
                "Check its number.",
            )
        number, *others = matches
        if others or not number.startswith("US"):
            names = " or ".join(ids[0] for ids in matches.values())
            message = f"{reference!r} has no country code, and may be {names}."
            raise InvalidInputError(
                "ambiguous-number", message, f"Add the country code, as in {number}."
            )
        return matches[number]


def update_documents(
    service: ServiceContext, name: str, plan: ImportPlan
) -> Iterator[list[ReportEntry]]:
    """Merge `plan.documents` into the collection `name`. Yields each batch's report entries."""
    if not plan.documents:
        return
    collection = service.get_collection(name)
    with service.database.begin_read_committed() as connection:
        index = DocumentIndex(list_document_ids(connection, collection.key))
    for batch in batched(plan.documents, _DOCUMENT_BATCH_SIZE):
        ids: dict[str, list[str]] = {}
        errors: dict[str, ShapeSeekError] = {}
        changes = []
        for reference in batch:
            try:
                change = validate_model(DocumentChange, metadata=plan.documents[reference])
                ids[reference] = index.find_ids(reference)
                changes += [(id, change) for id in ids[reference]]
            except (InvalidInputError, NotFoundError) as error:
                errors[reference] = error
        errors_by_id = change_documents(service, name, changes)
        errors |= {
            reference: errors_by_id[id]
            for reference in ids
            for id in ids[reference]
            if id in errors_by_id
        }
        yield [
            ReportEntry(reference, "failed", str(errors[reference]))
            if reference in errors
            else ReportEntry(reference, "updated")
            for reference in batch
        ]
