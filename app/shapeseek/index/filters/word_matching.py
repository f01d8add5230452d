"""Evaluation of a word query to a row mask."""

import operator
from functools import reduce

from shapeseek.core.words import Phrase
from shapeseek.index.catalog.interface import Catalog, Field, RowMask
from shapeseek.index.filters.conditions import make_filter_error
from shapeseek.index.filters.word_query import WordQuery

MAX_PHRASE_COUNT = 400  # in one filter; each is a database query and a pass over the rows


class WordMatcher:
    """Only single phrases go to the catalog, so every database combines them identically.

    The words of a query may be in different elements of a list.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._phrase_count = 0

    def match_rows(self, fields: list[Field], query: WordQuery) -> RowMask:
        if isinstance(query, Phrase):
            return self._match_phrase(fields, query)
        masks = (self.match_rows(fields, operand) for operand in query.operands)
        row_mask: RowMask = reduce(operator.or_ if query.operator == "or" else operator.and_, masks)
        return ~row_mask if query.operator == "not" else row_mask

    def _match_phrase(self, fields: list[Field], phrase: Phrase) -> RowMask:
        self._phrase_count += 1
        if self._phrase_count > MAX_PHRASE_COUNT:
            raise make_filter_error(f"it has more than {MAX_PHRASE_COUNT} words and phrases")
        return self._catalog.combine_masks(field.match_phrase(phrase) for field in fields)
