"""Evaluation of the operators on one field of a filter."""

from collections.abc import Iterator

from shapeseek.core.errors import InvalidInputError
from shapeseek.core.words import MAX_PHRASE_WORDS, Phrase, split_words, strip_plural
from shapeseek.index.catalog.class_operands import (
    is_parent_code,
    normalize_stored_code,
    normalize_typed_code,
    parse_class_operands,
)
from shapeseek.index.catalog.interface import BUILT_IN_FIELDS, Catalog, Field, RowMask
from shapeseek.index.catalog.value_keys import TextKey
from shapeseek.index.filters.clauses import ClauseResult, combine_results
from shapeseek.index.filters.conditions import (
    RANGE_OPERATORS,
    check_subgroup,
    list_operands,
    list_scheme_keys,
    make_filter_error,
    match_codes,
    match_descendants,
    match_range,
    match_texts,
)
from shapeseek.index.filters.word_matching import WordMatcher
from shapeseek.index.filters.word_query import parse_word_query
from shapeseek.patents import classification_codes
from shapeseek.patents.stored_numbers import CITATIONS_FIELD, NUMBER_FIELD, list_number_keys
from shapeseek.replies import ResponseWarning

ANY_FIELD = "*"
_MAX_RANGE_COUNT = 200  # in one condition; each is a pass over the rows
_PROSE_FIELDS = ("title", "abstract", "caption", "captions", ANY_FIELD)
_CODE_FIELDS = (
    classification_codes.CLASS_FIELD,
    *classification_codes.INTERNATIONAL_FIELDS,
    classification_codes.LOCARNO_FIELD,
)


def _get_short_name(field: str) -> str:
    return field.casefold().removeprefix("metadata.")


def _is_code_field(field: str) -> bool:
    return _get_short_name(field) in _CODE_FIELDS


class FieldEvaluator:
    """It collects `missing_rows` by field, and `warnings`, over the conditions of one filter."""

    def __init__(self, catalog: Catalog, allow_missing_fields: bool) -> None:
        self._catalog = catalog
        self._allow_missing_fields = allow_missing_fields
        self._word_matcher = WordMatcher(catalog)
        self.missing_rows: dict[str, RowMask] = {}
        self.warnings: list[ResponseWarning] = []

    def has_field(self, field: str) -> bool:
        if field.casefold() == NUMBER_FIELD:
            documents = self._catalog.get_field("document")
            if self._has_live_row(documents.match_present(TextKey.PATENT_NUMBER)):
                return True
        return field == ANY_FIELD or bool(self._find_columns(field))

    def evaluate_value(self, field: str, operand: object) -> ClauseResult:
        """A value without an operator also matches the words of prose, and below a main class."""
        texts = list_operands("in", operand)
        if _is_code_field(field):
            has_numbers = not isinstance(operand, str | list)
            return self._evaluate_classes(field, texts, "in" if has_numbers else "value")
        result = self._evaluate_equality(field, texts)
        if not texts or field in BUILT_IN_FIELDS:
            return result
        if isinstance(operand, str) and _get_short_name(field) in _PROSE_FIELDS:
            try:
                word_result = self._evaluate_words(field, operand)
            except InvalidInputError:
                if self._has_live_row(result.row_mask):  # a stored title need not be a valid query
                    return result
                raise
            return combine_results(self._catalog, [result, word_result], "or")
        if not self._has_live_row(result.row_mask):
            self._suggest_words(field, texts[0])
        return result

    def evaluate_operators(
        self, field: str, condition: dict[str, object]
    ) -> Iterator[ClauseResult]:
        if bounds := {name: bound for name, bound in condition.items() if name in RANGE_OPERATORS}:
            yield self._evaluate_range(field, bounds)
        for name, operand in condition.items():
            if name == "missing":
                yield self._evaluate_missing(field, operand)
            elif name == "words":
                yield self._evaluate_words(field, operand)
            elif name not in RANGE_OPERATORS:
                texts = list_operands(name, operand)
                if _is_code_field(field):
                    result = self._evaluate_classes(field, texts, name)
                elif name == "under":
                    result = self._evaluate_under(field, texts)
                else:
                    result = self._evaluate_equality(field, texts)
                yield result.negate() if name == "ne" else result

    def _has_live_row(self, row_mask: RowMask) -> bool:
        return bool((row_mask & self._catalog.live_mask).any())

    def _find_columns(self, field: str, codes: list[str] | None = None) -> list[Field]:
        """The columns of `field`. `class` includes the schemes that `codes` can belong to."""
        if field == ANY_FIELD:
            return list(map(self._catalog.create_field, self._catalog.list_metadata_names()))
        fields = [field]
        if field.casefold() == classification_codes.CLASS_FIELD:
            if codes is None or any(map(classification_codes.is_international, codes)):
                fields += classification_codes.INTERNATIONAL_FIELDS
            if codes is None or any(map(classification_codes.is_locarno, codes)):
                fields.append(classification_codes.LOCARNO_FIELD)
        return [column for name in fields for column in self._catalog.find_fields(name)]

    def _find_populated(self, columns: list[Field]) -> RowMask:
        return self._catalog.combine_masks(column.match_present() for column in columns)

    def _build_result(self, field: str, matching: RowMask, evaluable: RowMask) -> ClauseResult:
        missing_rows = ~(evaluable | matching)
        previous_rows = self.missing_rows.get(field)
        self.missing_rows[field] = (
            missing_rows if previous_rows is None else missing_rows | previous_rows
        )
        return ClauseResult(matching, matching, matching | ~evaluable)

    def _evaluate_missing(self, field: str, operand: object) -> ClauseResult:
        if not isinstance(operand, bool):
            raise make_filter_error(f"`missing` takes true or false, not {operand!r:.60}")
        populated = self._find_populated(self._find_columns(field))
        return ClauseResult.from_mask(~populated if operand else populated)

    def _evaluate_range(self, field: str, bounds: dict[str, object]) -> ClauseResult:
        if _is_code_field(field):
            bounds = {
                name: normalize_typed_code(field, bound) if isinstance(bound, str) else bound
                for name, bound in bounds.items()
            }
        codes = [
            text for text in map(str, bounds.values()) if classification_codes.get_sort_key(text)
        ]
        matches = [
            match_range(self._catalog, column, bounds, are_codes=_is_code_field(field))
            for column in self._find_columns(field, codes)
        ]
        matching = self._catalog.combine_masks(match.matching for match in matches)
        comparable = self._catalog.combine_masks(match.comparable for match in matches)
        return self._build_result(field, matching, comparable)

    def _evaluate_words(self, field: str, operand: object) -> ClauseResult:
        if not isinstance(operand, str):
            raise make_filter_error(f"`words` takes one text, not {operand!r:.60}")
        columns = self._find_columns(field)
        if any(column.name in BUILT_IN_FIELDS for column in columns):
            raise make_filter_error(f"`words` searches metadata, and `{field}` is a built-in field")
        matching = self._word_matcher.match_rows(columns, parse_word_query(operand))
        populated = self._find_populated(columns)
        return self._build_result(field, matching & populated, populated)

    def _suggest_words(self, field: str, text: str) -> None:
        words = tuple(map(strip_plural, split_words(text)))
        if not 0 < len(words) <= MAX_PHRASE_WORDS:
            return
        if self._has_live_row(
            self._word_matcher.match_rows(self._find_columns(field), Phrase(words))
        ):
            detail = f"No `{field}` equals {text!r}. Use `words` for those that contain it."
            self.warnings.append({"code": "no-exact-match", "detail": detail})

    def _evaluate_classes(self, field: str, texts: list[str], name: str) -> ClauseResult:
        """`name` is the operator, or "value" if there is none."""
        try:
            codes, ranges = parse_class_operands(field, texts)
        except InvalidInputError:
            # An ambiguous spelling is unambiguous where it is stored literally.
            columns = self._find_columns(field)
            for text in texts:
                if not any(self._has_live_row(match_texts(column, [text])) for column in columns):
                    parse_class_operands(field, [text])
            codes, ranges = list(map(normalize_stored_code, texts)), []
        if len(ranges) > _MAX_RANGE_COUNT:
            raise make_filter_error(f"`{field}` has more than {_MAX_RANGE_COUNT} ranges")

        def evaluate_alternatives() -> Iterator[ClauseResult]:
            if name != "under":
                yield self._evaluate_equality(field, list(dict.fromkeys(texts + codes)))
            parents = codes if name == "under" else list(filter(is_parent_code, codes))
            if parents and name in ("under", "value"):
                yield self._evaluate_under(field, list(dict.fromkeys(parents)))
            for low, high in ranges:
                yield self._evaluate_range(field, {"gte": low, "lte": high})

        return combine_results(self._catalog, evaluate_alternatives(), "or")

    def _evaluate_equality(self, field: str, texts: list[str]) -> ClauseResult:
        match = match_codes if _is_code_field(field) else match_texts
        columns = self._find_columns(field, texts)
        matching = self._catalog.combine_masks(match(column, texts) for column in columns)
        evaluable = self._find_populated(columns)
        if field in BUILT_IN_FIELDS and not self._allow_missing_fields:
            self._check_not_shadowed(field, texts, matching)
        if _get_short_name(field) in (NUMBER_FIELD, CITATIONS_FIELD) and (
            keys := [key for text in texts for key in list_number_keys(text)]
        ):
            if field.casefold() == NUMBER_FIELD:
                columns.append(self._catalog.get_field("document"))
            for column in columns:
                matching = matching | column.match_values(TextKey.PATENT_NUMBER, keys)
                evaluable = evaluable | column.match_present(TextKey.PATENT_NUMBER)
        return self._build_result(field, matching, evaluable)

    def _check_not_shadowed(self, field: str, texts: list[str], matching: RowMask) -> None:
        """Refuse values that only the metadata field with this built-in field's name holds."""
        shadowed = self._catalog.find_fields(f"metadata.{field}")
        if not shadowed or self._has_live_row(matching):
            return
        if any(self._has_live_row(match_texts(column, texts)) for column in shadowed):
            raise InvalidInputError(
                "invalid-filter",
                f"Filter: `{field}` is a built-in field, and only the metadata field of that name "
                f"has the value {' or '.join(map(repr, texts[:5]))}.",
                f"Write `metadata.{field}`.",
            )

    def _evaluate_under(self, field: str, codes: list[str]) -> ClauseResult:
        matching = []
        comparable: list[RowMask] = []
        columns_by_code = {code: self._find_columns(field, [code]) for code in codes}
        for column in self._find_columns(field, codes):
            own_codes = [code for code in codes if column in columns_by_code[code]]
            for code in own_codes:
                check_subgroup(self._catalog, column, field, code)
            matching.append(match_descendants(self._catalog, column, own_codes))
            keys = dict.fromkeys(key for code in own_codes for key in list_scheme_keys(code))
            comparable += map(column.match_present, keys)
        if field.casefold() == classification_codes.CLASS_FIELD:
            for code, columns in columns_by_code.items():
                self._warn_about_scheme(field, code, columns)
        evaluable = self._catalog.combine_masks(comparable)
        return self._build_result(field, self._catalog.combine_masks(matching), evaluable)

    def _warn_about_scheme(self, field: str, code: str, columns: list[Field]) -> None:
        if classification_codes.is_only_international(code):
            return
        class_columns = self._catalog.find_fields(field)
        matched_in_class = {
            column in class_columns
            for column in columns
            if self._has_live_row(match_descendants(self._catalog, column, [code]))
        }
        if len(matched_in_class) > 1:
            detail = (
                f"{code!r} is a code in more than one scheme, and all were searched. "
                "Filter by `metadata.class`, `cpc`, `ipc` or `locarno` to select one."
            )
            self.warnings.append({"code": "ambiguous-class", "detail": detail})
        if classification_codes.is_us_subclass(code) and matched_in_class != {False}:
            detail = (
                f"`under` {code!r} omits the subclasses that the US schedule indents below it. "
                "Give their range with `gte` and `lte` to include them."
            )
            self.warnings.append({"code": "subclass-hierarchy", "detail": detail})
