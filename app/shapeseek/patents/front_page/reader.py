"""Reading each field from its cheapest reliable source, and cross-checking the fields."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from datetime import date
from functools import partial
from pathlib import PurePosixPath
from statistics import mode

from shapeseek.core.limits import Limits
from shapeseek.imaging.io.pdf import PdfFile
from shapeseek.imaging.line_recognizer import LineRecognizer
from shapeseek.patents.front_page.dates import check_publication_date, parse_dates
from shapeseek.patents.front_page.fields import FieldParser, read_number
from shapeseek.patents.front_page.publication_numbers import find_publication_number
from shapeseek.patents.front_page.result import FrontPage, Reading, Source
from shapeseek.patents.front_page.scan import OcrBudget
from shapeseek.patents.front_page.sources import PdfSources
from shapeseek.patents.front_page.values import DoubtfulValueError
from shapeseek.patents.numbers import format_patent_number, parse_patent_number

type _Value = str | list[str] | date | None
type _Number = tuple[str, str]

# In line heights. With page analysis it takes up to 1 s of one core; more reads more fields.
DEFAULT_OCR_BUDGET = 250
_OFFICES = "US", "EP", "WO", "CN", "JP", "KR"
_MAX_PENDENCY_YEARS = 30  # between an earliest filing and a publication; longer is a misreading
_CODE_PARSERS: dict[str, Callable[[FieldParser], str | list[str] | None]] = {
    "locarno": FieldParser.parse_locarno,
    "class": FieldParser.parse_class,
    "ipc": FieldParser.parse_ipc,
    "cpc": FieldParser.parse_cpc,
}


def read_front_page(
    data: bytes,
    limits: Limits,
    recognizer: LineRecognizer,
    file_name: str = "",
    ocr_budget: float = DEFAULT_OCR_BUDGET,
) -> FrontPage:
    """Read a US, EP, WO, CN, JP or KR patent PDF. Raises as `PdfFile` does for an invalid file.

    `ocr_budget` is the total length of text to recognize. Fields past it are reported as doubtful.
    """
    with closing(PdfFile(data, limits, is_color=False)) as pdf:
        sources = PdfSources(pdf, OcrBudget(recognizer, ocr_budget))
        if not sources.has_page_format(0) or not any(sources.iterate_layouts()):
            return FrontPage()
        return _Reader(sources, file_name).read_fields()


def _has_majority[T](values: list[T]) -> bool:
    return bool(values) and 2 * values.count(mode(values)) > len(values)


def _select_majority[T](readings: Iterable[Reading[T]], what: str) -> Reading[T]:
    readings = list(readings)
    if not readings:
        raise DoubtfulValueError(f"No {what} is readable.")
    values = [reading.value for reading in readings]
    if not _has_majority(values):
        details = ", ".join(f"{reading.value} ({reading.source})" for reading in readings)
        raise DoubtfulValueError(f"The sources disagree on the {what}: {details}.")
    return next(reading for reading in readings if reading.value == mode(values))


class _Reader:
    def __init__(self, sources: PdfSources, file_name: str) -> None:
        self._sources = sources
        self._file_number = parse_patent_number(PurePosixPath(file_name).stem)
        self._result = FrontPage()
        self._number = ""
        self._kind_code = ""

    def read_fields(self) -> FrontPage:
        """Fields are read in order of importance, since they share the OCR budget."""
        self._store("number", self._read_number)
        if not self._number:
            return self._result
        self._store("date", self._read_date)
        self._store("filing_date", lambda: self._read_field(self._parse_filing_date))
        # A title or name has no syntax to check, so errors elsewhere in the layer discredit it.
        prefers_ocr = self._has_text_layer_errors()
        self._store("title", lambda: self._read_field(FieldParser.parse_title, prefers_ocr))
        self._store("priority_date", lambda: self._read_field(self._parse_priority_date))
        self._store("first_publication_date", lambda: self._read_field(self._parse_first_date))
        for name, parse in _CODE_PARSERS.items():
            self._store(name, partial(self._read_field, parse))
        self._store("assignee", lambda: self._read_field(FieldParser.parse_assignee, prefers_ocr))
        return self._result

    def _store(self, name: str, read: Callable[[], tuple[_Value, Source]]) -> None:
        try:
            value, source = read()
        except DoubtfulValueError as error:
            self._result.doubts[name] = str(error)
            return
        if value:
            self._result.metadata[name] = value.isoformat() if isinstance(value, date) else value
            self._result.sources[name] = source

    def _iterate_readings[T](
        self, parse: Callable[[FieldParser], T], prefers_ocr: bool = False
    ) -> Iterator[Reading[T]]:
        """Yield the valid reading of each layout, and raise the last error if there is none."""
        errors = []
        is_read = False
        for layout, source in self._sources.iterate_layouts(prefers_ocr):
            try:
                value = parse(FieldParser(layout, self._number, self._kind_code))
            except DoubtfulValueError as error:
                errors.append(error)
            else:
                is_read = True
                yield Reading(value, source)
        if not is_read:
            raise errors[-1]

    def _read_field[T](
        self, parse: Callable[[FieldParser], T], prefers_ocr: bool = False
    ) -> Reading[T]:
        return next(self._iterate_readings(parse, prefers_ocr))

    def _has_text_layer_errors(self) -> bool:
        if not self._sources.text_layout:
            return False
        parser = FieldParser(self._sources.text_layout, self._number, self._kind_code)
        try:
            for parse in _CODE_PARSERS.values():
                parse(parser)
        except DoubtfulValueError:
            return True
        return False

    def _iterate_numbers(self) -> Iterator[Reading[_Number]]:
        for layout, source in self._sources.iterate_layouts():
            if number := read_number(layout):
                yield Reading(number, source)

    def _read_number(self) -> Reading[str]:
        page_readings = self._iterate_numbers()
        readings = list(filter(None, [next(page_readings, None)]))
        if number := find_publication_number(self._sources.text_header):
            readings.append(Reading(number, "sheet-header"))
        if self._file_number and self._file_number[0].startswith(_OFFICES):
            readings.append(Reading(self._file_number, "file-name"))
        if not _has_majority([reading.value[0] for reading in readings]):
            readings += page_readings
            if number := find_publication_number(self._sources.scan_header):
                readings.append(Reading(number, "sheet-header"))
        number_readings = (Reading(number, source) for (number, _), source in readings)
        selected = _select_majority(number_readings, "US, EP, WO, CN, JP or KR number")
        self._number = selected.value
        for (other, kind_code), source in readings:
            if other == self._number and kind_code and not self._kind_code:
                self._kind_code = "S1" if other.startswith("USD") else kind_code
                self._result.metadata["kind_code"] = self._kind_code
                self._result.sources["kind_code"] = source
        return Reading(format_patent_number(self._number), selected.source)

    def _parse_header_date(self, header: str) -> list[Reading[date]]:
        """A header counts only if it has this number: page 2 may belong to another document."""
        number = find_publication_number(header)
        if number and number[0] == self._number:
            with suppress(DoubtfulValueError):
                for value in parse_dates(header, self._number[:2]):
                    check_publication_date(value, self._number)
                    return [Reading(value, "sheet-header")]
        return []

    def _read_date(self) -> Reading[date]:
        readings = self._parse_header_date(self._sources.text_header)
        page_readings = self._iterate_readings(FieldParser.parse_date)
        try:
            readings.insert(0, next(page_readings))
        except DoubtfulValueError:
            readings = readings or self._parse_header_date(self._sources.scan_header)
            if not readings:
                raise
        if len({reading.value for reading in readings}) > 1:
            readings += page_readings
        return _select_majority(readings, "publication date")

    def _get_date(self, name: str) -> date:
        if name not in self._result.metadata:
            raise DoubtfulValueError(f"It depends on `{name}`, which is doubtful.")
        return date.fromisoformat(str(self._result.metadata[name]))

    def _check_precedes_publication(self, value: date) -> date:
        is_known = "date" in self._result.metadata
        limit = self._get_date("date") if is_known else date.today()
        if value > limit:
            raise DoubtfulValueError(f"{value} is after {limit}, the latest possible date.")
        if is_known and limit.year - value.year > _MAX_PENDENCY_YEARS:
            raise DoubtfulValueError(f"{value} is implausibly long before publication on {limit}.")
        return value

    def _parse_filing_date(self, parser: FieldParser) -> date:
        return self._check_precedes_publication(parser.parse_filing_date())

    def _parse_priority_date(self, parser: FieldParser) -> date:
        dates = [self._get_date("filing_date"), *parser.parse_priority_dates()]
        return min(map(self._check_precedes_publication, dates))

    def _parse_first_date(self, parser: FieldParser) -> date:
        dates = [self._get_date("date"), *parser.parse_prior_publication_dates()]
        value = min(map(self._check_precedes_publication, dates))
        if value.isoformat() < str(self._result.metadata.get("priority_date", "")):
            raise DoubtfulValueError(f"{value} is before the priority date.")
        return value
