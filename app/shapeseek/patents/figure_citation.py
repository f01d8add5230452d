"""The description of the figure that a region shows."""

from collections.abc import Mapping

from shapeseek.patents.figure_descriptions import normalize_figure_label, parse_figure_descriptions


def get_figure_description(metadata: Mapping[str, object]) -> str | None:
    """Return the clause of `captions` for the label in `figure`, from a region's merged metadata.

    >>> get_figure_description({"figure": "3", "captions": ["FIG. 3 is a left side view; and"]})
    'a left side view'
    """
    label = normalize_figure_label(str(metadata.get("figure", "")))
    if label is None:
        return None
    captions = metadata.get("captions")
    for caption in captions if isinstance(captions, list) else [captions]:
        if isinstance(caption, str) and label in (found := parse_figure_descriptions([caption])):
            return found[label]
    return None
