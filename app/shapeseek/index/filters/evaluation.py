"""Evaluation of a JSON filter to a row mask. The manual defines the filter language."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from shapeseek.index.catalog.interface import BUILT_IN_FIELDS, Catalog, RowMask
from shapeseek.index.filters.clauses import ClauseResult, combine_results
from shapeseek.index.filters.conditions import OPERATORS, make_filter_error
from shapeseek.index.filters.field_conditions import FieldEvaluator
from shapeseek.replies import ResponseWarning

MAX_CONDITIONS = 200
MAX_FILTER_DEPTH = 32  # of JSON objects and arrays; a saved search must serialize its filter


class FilterResult(NamedTuple):
    row_mask: RowMask
    unevaluated: dict[str, RowMask]  # by field: the rows that failed for lack of a usable value
    warnings: list[ResponseWarning]


def compute_filter_mask(
    catalog: Catalog, condition: dict[str, Any] | None, *, allow_missing_fields: bool = False
) -> RowMask:
    """Return a mask of the live rows that match. `allow_missing_fields` permits unknown fields."""
    return evaluate_filter(catalog, condition, allow_missing_fields=allow_missing_fields).row_mask


def evaluate_filter(
    catalog: Catalog, condition: dict[str, Any] | None, *, allow_missing_fields: bool = False
) -> FilterResult:
    is_live = catalog.live_mask
    if not condition:
        return FilterResult(is_live, {}, [])
    evaluator = _Evaluator(catalog, check_filter_depth(condition), allow_missing_fields)
    result = evaluator.evaluate_clause(condition)
    excluded = is_live & result.unknown & ~result.row_mask
    unevaluated = {field: rows & excluded for field, rows in evaluator.fields.missing_rows.items()}
    return FilterResult(is_live & result.row_mask, unevaluated, evaluator.fields.warnings)


def check_filter_depth(condition: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = [condition]
    for _ in range(MAX_FILTER_DEPTH):
        children = (node.values() if isinstance(node, dict) else node for node in level)
        level = [child for nodes in children for child in nodes if isinstance(child, dict | list)]
        if not level:
            return condition
    message = f"its objects and arrays are nested past the depth limit of {MAX_FILTER_DEPTH}"
    raise make_filter_error(message)


def warn_if_shadowed(catalog: Catalog, field: str) -> list[ResponseWarning]:
    if field not in BUILT_IN_FIELDS or not catalog.find_fields(f"metadata.{field}"):
        return []
    detail = f"`{field}` is the built-in field. Use `metadata.{field}` for the metadata field."
    return [{"code": "shadowed-field", "detail": detail}]


def _check_operators(field: str, condition: dict[str, Any]) -> None:
    if not condition:
        raise make_filter_error(f"{field!r} has no condition")
    if unknown := [name for name in condition if name not in OPERATORS]:
        raise make_filter_error(f"there is no operator {unknown[0]!r}, only {', '.join(OPERATORS)}")


class _Evaluator:
    def __init__(
        self, catalog: Catalog, condition: dict[str, Any], allow_missing_fields: bool
    ) -> None:
        self._catalog = catalog
        self._allow_missing_fields = allow_missing_fields
        self._optional: set[str] = set()  # fields that the filter itself expects to be missing
        self._condition_count = 0
        self.fields = FieldEvaluator(catalog, allow_missing_fields)
        self._validate_clause(condition)

    def _validate_clause(self, clause: object) -> None:
        if not isinstance(clause, dict):
            raise make_filter_error(f"{clause!r} is not an object")
        self._condition_count += len(clause) or 1
        if self._condition_count > MAX_CONDITIONS:
            raise make_filter_error(
                f"it has more than {MAX_CONDITIONS} conditions; one `in` takes many values"
            )
        for field, condition in clause.items():
            if field in ("and", "or", "not"):
                if (field == "not") == isinstance(condition, list):
                    message = "`and` and `or` take a list, and `not` takes one object"
                    raise make_filter_error(message)
                for child in [condition] if field == "not" else condition:
                    self._validate_clause(child)
            elif condition is None or (isinstance(condition, dict) and "missing" in condition):
                self._optional.add(field.casefold())

    def _combine(self, results: Iterable[ClauseResult], junction: str = "and") -> ClauseResult:
        return combine_results(self._catalog, results, junction)

    def evaluate_clause(self, clause: dict[str, Any]) -> ClauseResult:
        return self._combine(
            self._evaluate_entry(field, condition) for field, condition in clause.items()
        )

    def _evaluate_entry(self, field: str, condition: Any) -> ClauseResult:
        if field == "not":
            return self.evaluate_clause(condition).negate()
        if field in ("and", "or"):
            return self._combine(map(self.evaluate_clause, condition), field)
        if condition is None:
            condition = {"missing": True}
        if isinstance(condition, dict):
            _check_operators(field, condition)
        self._check_field(field)
        self.fields.warnings += warn_if_shadowed(self._catalog, field)
        if isinstance(condition, dict):
            return self._combine(self.fields.evaluate_operators(field, condition))
        return self.fields.evaluate_value(field, condition)

    def _check_field(self, field: str) -> None:
        if not (
            self._allow_missing_fields
            or field.casefold() in self._optional
            or self.fields.has_field(field)
        ):
            self._catalog.get_field(field)  # raises unless the collection is empty
