"""The forms that carry query inputs: search and classification."""

from itertools import zip_longest
from typing import Annotated, NamedTuple, Self

from pydantic import model_validator

from shapeseek.api.forms.fields import AS_JSON, AS_NUMBERS, FilterText, Upload
from shapeseek.core.types import Id, Metadata, RequestModel
from shapeseek.imaging.segmentation_options import (
    BoxInput,
    PageNumber,
    Polygon,
    RegionAnnotation,
    Rle,
    SegmentationOptions,
)
from shapeseek.ranking.query import QueryInput
from shapeseek.services.classification.options import ClassifyOptions
from shapeseek.services.search.options import SearchOptions

_PER_INPUT_FIELDS = "mask", "page", "box", "polygon", "rle", "feedback"


class _InputSlot(NamedTuple):
    source: bytes | str | None  # an upload, a stored id, or None for an empty field
    is_negative: bool


class QueryInputsForm(RequestModel):
    image: tuple[Upload | None, ...] = ()
    """Query images. They are not stored."""
    like: tuple[Id | None, ...] = ()
    """Stored images, regions or documents to use as queries. They are excluded from the hits."""
    unlike: tuple[Id | None, ...] = ()
    """Stored images, regions or documents to use as negative relevance feedback."""
    mask: tuple[Upload | None, ...] = ()
    """White on the foreground. Applies to the inputs by index: `image`, `like`, then `unlike`."""
    page: tuple[PageNumber | None, ...] = ()
    """Only this page, from 1. Applies to the inputs by index, as `mask` does."""
    box: tuple[Annotated[BoxInput | None, AS_NUMBERS], ...] = ()
    """Only this rectangle, as x,y,width,height. Applies to the inputs by index."""

    polygon: tuple[Annotated[Polygon | None, AS_NUMBERS], ...] = ()
    """Instead of a mask: x,y,x,y,..."""
    rle: tuple[Annotated[Rle | None, AS_JSON], ...] = ()
    """Instead of a mask: COCO run lengths, as JSON."""
    feedback: tuple[bool | None, ...] = ()
    """Whether a `like` is relevance feedback, which confirms nothing. Applies by index."""

    @property
    def _input_slots(self) -> list[_InputSlot]:
        """One slot for each `image`, `like` and `unlike`. An empty field keeps its index."""
        slots = [_InputSlot(source, is_negative=False) for source in self.image + self.like]
        slots += [_InputSlot(source, is_negative=True) for source in self.unlike]
        filled_slots = [slot for slot in slots if slot.source]
        # A form that submits its unused fields empty is unambiguous if it has a single input.
        has_single_values = all(len(getattr(self, name)) <= 1 for name in _PER_INPUT_FIELDS)
        return filled_slots if len(filled_slots) == 1 and has_single_values else slots

    @model_validator(mode="after")
    def _check_per_input_fields(self) -> Self:
        filled_indexes = {index for index, slot in enumerate(self._input_slots) if slot.source}
        for name in _PER_INPUT_FIELDS:
            for index, value in enumerate(getattr(self, name)):
                if value and index not in filled_indexes:
                    raise ValueError(
                        f"there is a `{name}` with no `image` or `like` to narrow: "
                        f"example {index + 1} is empty or absent"
                    )
        for mask_sources in zip_longest(self.mask, self.polygon, self.rle):
            if mask_sources.count(None) < 2:
                raise ValueError("give an example only one of mask, polygon and rle")
        return self

    @property
    def query_inputs(self) -> list[QueryInput]:
        inputs = []
        for index, slot in enumerate(self._input_slots):
            if not slot.source:
                continue
            page = _get_item(self.page, index)
            polygon = _get_item(self.polygon, index)
            rle = _get_item(self.rle, index)
            options = SegmentationOptions(
                pages=[page] if page else None,
                box=_get_item(self.box, index),
                outlines=[RegionAnnotation(polygon=polygon, rle=rle)] if polygon or rle else None,
            )
            mask = _get_item(self.mask, index)
            is_feedback = _get_item(self.feedback, index)
            inputs.append(QueryInput(slot.source, mask, options, slot.is_negative, is_feedback))
        return inputs


def _get_item[Value](values: tuple[Value, ...], index: int) -> Value | None:
    return values[index] if index < len(values) else None


class ClassifyForm(ClassifyOptions, QueryInputsForm):
    filter: FilterText = None
    metadata: Annotated[Metadata | None, AS_JSON] = None


class SearchForm(SearchOptions, QueryInputsForm):
    filter: FilterText = None


class CollectionSearchForm(SearchForm):
    with_receipt: bool = False
    """Add a `receipt` to the response, with which exactly these hits can be saved."""
