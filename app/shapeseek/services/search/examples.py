"""The roles of a search's examples: the user's own drawings, or relevance feedback."""

from collections.abc import Sequence
from dataclasses import replace

from shapeseek.core.errors import InvalidInputError
from shapeseek.ranking.query import QueryInput, ResolvedQuery


def assign_feedback_roles(
    inputs: Sequence[QueryInput], examples: Sequence[ResolvedQuery], *, has_text: bool
) -> list[ResolvedQuery]:
    """Set `is_feedback` on `examples`, as `inputs` state it or else by inference.

    Beside an upload, every stored example is feedback. Otherwise the first one is the user's own,
    and so are the others of its document.
    """
    candidates = [
        (query_input, example)
        for query_input, example in zip(inputs, examples, strict=True)
        if not (query_input.is_negative or query_input.is_feedback)
    ]
    if not (candidates or has_text):
        message = "`feedback` is true for every `image` and `like`, so there is no query drawing."
        raise InvalidInputError("invalid-request", message, "Leave it out for one, or add `text`.")
    has_upload = any(isinstance(query_input.source, bytes) for query_input, _ in candidates)

    def infer_is_feedback(query_input: QueryInput, example: ResolvedQuery) -> bool:
        if query_input.is_negative:
            return False
        if query_input.is_feedback is not None:
            return query_input.is_feedback
        if isinstance(query_input.source, bytes):
            return False
        return has_upload or example.document != candidates[0][1].document

    return [
        replace(example, is_feedback=infer_is_feedback(query_input, example))
        for query_input, example in zip(inputs, examples, strict=True)
    ]
