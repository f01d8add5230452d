"""The sentences that a text encoder gets for descriptions of drawings.

A converted model stores the mean embedding of `GENERIC_PROMPTS`, so a change here needs a new
conversion version.
"""

import re

_PROMPT = "a line drawing of a {}."
_LEADING_ARTICLE_PATTERN = re.compile(r"^(an?|the) ", re.IGNORECASE)
_GENERIC_NOUNS = "object", "device", "product", "article", "apparatus", "design", "thing", "part"
# Their mean embedding is what the prompt itself contributes, which favors drawings of anything.
GENERIC_PROMPTS = tuple(map(_PROMPT.format, _GENERIC_NOUNS))


def format_prompt(text: str) -> str:
    description = _LEADING_ARTICLE_PATTERN.sub("", " ".join(text.split()))
    return _PROMPT.format(description.removesuffix("."))
