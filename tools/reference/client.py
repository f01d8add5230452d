"""The reference of the Python API. Signatures come from the source, so aliases keep their names."""

import ast
import copy
import inspect
from collections.abc import Iterator

from shapeseek import client
from shapeseek.client import options
from shapeseek.features import compute_descriptor

_MAX_LINE_LENGTH = 100


def generate_blocks() -> Iterator[str]:
    yield "# Python reference"
    yield (
        "Import these names from `shapeseek.client`, and `compute_descriptor` from "
        "`shapeseek.features`. Responses are the [JSON objects of the HTTP API](http.md#schemas), "
        "typed in `shapeseek.replies`. An `ImageSource` is a path, a file's bytes or a "
        "[NumPy array](../client.md#numpy-arrays)."
    )
    exported = [getattr(client, name) for name in client.__all__]
    for definition in [*exported, options.RankingOptions, options.SearchOptions]:
        if inspect.isclass(definition) or inspect.isfunction(definition):
            yield from _generate_definition_blocks(inspect.getsource(definition))
    yield from _generate_definition_blocks(inspect.getsource(compute_descriptor))


def _generate_definition_blocks(source: str) -> Iterator[str]:
    node = ast.parse(source).body[0]
    yield f"## {node.name}"
    if isinstance(node, ast.FunctionDef):
        yield _format_code(_format_signature(node, node.name), ast.get_docstring(node))
        return
    methods = [child for child in node.body if isinstance(child, ast.FunctionDef)]
    bases = ", ".join(map(ast.unparse, node.bases))
    lines = [f"class {node.name}({bases})" if bases else f"class {node.name}"]
    lines += [
        f"    {ast.unparse(child)}" for child in node.body if isinstance(child, ast.AnnAssign)
    ]
    if node.name == "Client":  # the other constructors are generated or internal
        lines = [_format_signature(m, node.name) for m in methods if m.name == "__init__"]
    yield _format_code("\n".join(lines), ast.get_docstring(node))
    for method in methods:
        if not method.name.startswith("_"):
            yield f"### {node.name}.{method.name}"
            yield _format_code(_format_signature(method, method.name), ast.get_docstring(method))


def _format_signature(function: ast.FunctionDef, name: str) -> str:
    result = f" -> {ast.unparse(function.returns)}" if function.name != "__init__" else ""
    if any(ast.unparse(decorator) == "property" for decorator in function.decorator_list):
        return f"{name}: {ast.unparse(function.returns)}"
    arguments = copy.copy(function.args)
    arguments.args = [argument for argument in arguments.args if argument.arg != "self"]
    parameters = _split_parameters(ast.unparse(arguments))
    line = f"{name}({', '.join(parameters)}){result}"
    if len(line) <= _MAX_LINE_LENGTH:
        return line
    return "\n".join([f"{name}(", *(f"    {text}," for text in parameters), f"){result}"])


def _split_parameters(text: str) -> list[str]:
    """Split a parameter list at the commas that are outside brackets."""
    parameters: list[str] = []
    for part in text.split(", "):
        if parameters and parameters[-1].count("[") > parameters[-1].count("]"):
            parameters[-1] += f", {part}"
        else:
            parameters.append(part)
    return parameters


def _format_code(declaration: str, docstring: str | None) -> str:
    """Return `declaration` as code, followed by `docstring` with its `Args:` as a list."""
    summary, _, argument_text = (docstring or "").partition("\n\nArgs:\n")
    summary, _, example = summary.partition("\n\n>>> ")
    items = []
    for line in inspect.cleandoc("\n" + argument_text).splitlines():
        name, _, description = line.partition(": ")
        items.append(line if line.startswith(" ") else f"- `{name}`: {description}")
    blocks = [f"```python\n{declaration}\n```", summary, "\n".join(items)]
    if example:
        blocks.append(f"```pycon\n>>> {example}\n```")
    return "\n\n".join(filter(None, blocks))
