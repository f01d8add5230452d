"""The parts of a saved search as readable text, for its exports."""

from collections.abc import Mapping
from typing import Any

from shapeseek.replies.search import describe_location
from shapeseek.services.exports.csv_cells import format_value
from shapeseek.services.saved_searches.serializers import SavedExample

_OPERATOR_PHRASES = {
    "eq": "is",
    "in": "is one of",
    "ne": "is not",
    "gt": "is above",
    "gte": "is at least",
    "lt": "is below",
    "lte": "is at most",
    "under": "is under",
    "words": "has the words",
}


def describe_filter(filter: Mapping[str, Any]) -> str:
    """Return a valid filter in words.

    >>> describe_filter({"class": {"under": "D2"}, "or": [{"page": [1, 2]}, {"not": {"a": None}}]})
    'class is under D2 and ((page is one of 1, 2) or (not (a is missing)))'
    """
    clauses = []
    for field, condition in filter.items():
        if field in ("and", "or", "not"):
            operands = condition if isinstance(condition, list) else [condition]
            separator = " or " if field == "or" else " and "
            text = separator.join(f"({describe_filter(operand)})" for operand in operands)
            text = f"({text})" if len(operands) > 1 else text
            clauses.append(f"not {text}" if field == "not" else text)
        else:
            clauses += _describe_condition(field, condition)
    return " and ".join(clauses)


def _describe_condition(field: str, condition: object) -> list[str]:
    if not isinstance(condition, dict):
        condition = {"in" if isinstance(condition, list) else "eq": condition}
    clauses = []
    for operator, value in condition.items():
        if operator == "missing" or (operator in ("eq", "ne") and value is None):
            is_missing = value if operator == "missing" else operator == "eq"
            clauses.append(f"{field} is {'missing' if is_missing else 'present'}")
        else:
            phrase = _OPERATOR_PHRASES.get(operator, operator)
            clauses.append(f"{field} {phrase} {format_value(value)}")
    return clauses


def describe_example(example: SavedExample) -> str:
    """Return an example's role, its id or hash, and the part that the search used."""
    role = "feedback" if example.get("feedback") else example["kind"]
    if example.get("is_document"):
        return f"{role} document {example['id']}"
    parts = [f"{role} {example['id'] or 'sha256:' + example['sha256']}"]
    parts.append(f"page {' '.join(map(str, example['pages']))}")
    if example["box"]:
        parts.append(f"box {' '.join(map(str, example['box']))}")
    if example["has_mask"] or example["polygon"] or example["rle"]:
        parts.append("masked")
    return ", ".join(parts)


def describe_pair(pair: Mapping[str, Any]) -> str:
    """Return a query view and its match in a hit's document."""
    query = pair["query"]
    source = query["id"] or f"view {query['view'] + 1}"
    verb = "confirmed in" if pair["confirmed"] else "resembles"
    return f"{source}, {describe_location(query)} {verb} {describe_sheet(pair)}"


def describe_sheet(sheet: Mapping[str, Any]) -> str:
    return f"{sheet['id']}, {describe_location(sheet)}"
