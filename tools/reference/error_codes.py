"""The reference of error and warning codes, collected from the syntax trees of the package."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import shapeseek
from shapeseek.api.problems import create_problem_response
from shapeseek.core import errors
from tools.reference.markdown import format_table

_PACKAGE_DIRECTORY = Path(shapeseek.__file__).parent
_PLACEHOLDER = "…"
_MAX_EXAMPLE_COUNT = 3  # a general code such as `invalid-request` has dozens of messages
_CODE_PATTERN = re.compile(r"[a-z]+(-[a-z0-9]+)*")


class CodeUse(NamedTuple):
    code: str
    message: str
    status: str = ""
    is_warning: bool = False


def generate_blocks() -> Iterator[str]:
    uses_by_code = defaultdict(list)
    for use in collect_code_uses():
        uses_by_code[use.is_warning, use.code].append(use)
    error_rows = []
    warning_rows = []
    for (is_warning, code), uses in sorted(uses_by_code.items()):
        messages = {use.message for use in uses if re.search("[a-z]", use.message)}
        examples = sorted(messages, key=lambda text: (text.startswith(_PLACEHOLDER), text))
        example_text = "<br>".join(examples[:_MAX_EXAMPLE_COUNT])
        if is_warning:
            warning_rows.append([f"`{code}`", example_text])
        else:
            statuses = ", ".join(sorted({use.status for use in uses} - {""}))
            error_rows.append([f"`{code}`", statuses, example_text])

    yield "# Error and warning codes"
    yield (
        "An HTTP error is an RFC 9457 problem document: `code` is stable, `detail` gives the "
        "cause, and `advice` the remedy. Messages can change. Retry a 429 or 503 after "
        "`Retry-After`. An error of the HTTP layer has its status phrase as its code, such as "
        "`not-found`. Codes without a status come from the client or a command, which also "
        "reports start-up and import errors with these codes."
    )
    yield "## Errors"
    yield format_table(["Code", "HTTP status", "Example messages"], error_rows)
    yield "## Warnings"
    yield (
        "Search and classification responses have `warnings`, a list of `code` and `detail`. "
        "See [search warnings](../search.md#warnings)."
    )
    yield format_table(["Code", "Example messages"], warning_rows)


def collect_code_uses() -> Iterator[CodeUse]:
    for path in sorted(_PACKAGE_DIRECTORY.rglob("*.py")):
        is_served = path.relative_to(_PACKAGE_DIRECTORY).parts[0] not in ("cli", "client")
        for use in find_code_uses(path.read_text(encoding="utf-8")):
            yield use if is_served else use._replace(status="")


def find_code_uses(source: str) -> Iterator[CodeUse]:
    """Yield each error that `source` constructs, and each warning literal."""
    for statement in ast.parse(source).body:
        scopes = statement.body if isinstance(statement, ast.ClassDef) else [statement]
        for scope in scopes:
            yield from _find_scope_code_uses(scope)


def _find_scope_code_uses(scope: ast.stmt) -> Iterator[CodeUse]:
    nodes = list(ast.walk(scope))
    assignments = [node for node in nodes if isinstance(node, ast.Assign)]
    assignments.sort(key=lambda node: node.lineno)
    for node in nodes:
        match node:
            case ast.Dict(
                keys=[ast.Constant("code"), ast.Constant("detail")],
                values=[ast.Constant(str(code)), detail],
            ):
                yield CodeUse(code, _render_message(detail, assignments), is_warning=True)
            case ast.Call(
                func=ast.Name("ProblemResponse"),
                args=[ast.Constant(status), ast.Constant(str(code)), message, *_],
            ):
                yield CodeUse(code, _render_message(message, assignments), str(status))
            case ast.Call(func=ast.Name("require_found"), args=[_, ast.Constant(resource), *_]):
                # This function derives the code from its argument.
                yield CodeUse(f"no-such-{resource}", f"There is no {resource} ….", "404")
            case ast.Call(func=ast.Name(name) | ast.Attribute(attr=name), args=[_, _, *_]):
                if name.endswith("Error") or name == "__init__":
                    yield from _parse_error_call(name, node.args, assignments)


def _parse_error_call(
    class_name: str, arguments: list[ast.expr], assignments: list[ast.Assign]
) -> Iterator[CodeUse]:
    error_type = getattr(errors, class_name, None) if class_name.endswith("Error") else None
    if code := getattr(error_type, "code", None):
        texts = arguments[:2]
    else:
        code = _render_message(arguments[0], assignments)
        texts = arguments[1:3]
    if _CODE_PATTERN.fullmatch(code):
        message_and_hint = " ".join(_render_message(text, assignments) for text in texts)
        yield CodeUse(code, message_and_hint, _get_status(error_type))


def _get_status(error_type: type[errors.ShapeSeekError] | None) -> str:
    if error_type in (None, errors.ShapeSeekError):
        return ""
    arguments = ["", ""] if hasattr(error_type, "code") else ["", "", ""]
    return str(create_problem_response(error_type(*arguments)).status_code)


def _render_message(node: ast.expr, assignments: list[ast.Assign]) -> str:
    """Return the text of a string expression, with a placeholder for each computed part."""
    match node:
        case ast.Constant(str(text)):
            return text.replace("<", r"\<")
        case ast.JoinedStr(parts):
            return "".join(_render_message(part, assignments) for part in parts)
        case ast.BinOp(left, ast.Add(), right):
            return _render_message(left, assignments) + _render_message(right, assignments)
        case ast.Name(name):
            for assignment in reversed(assignments):
                is_earlier = assignment.end_lineno < node.lineno
                if is_earlier and ast.unparse(assignment.targets[0]) == name:
                    return _render_message(assignment.value, assignments)
    return _PLACEHOLDER
