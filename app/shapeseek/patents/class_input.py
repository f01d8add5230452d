"""Class codes as people type them, normalized to the USPTO importer's spelling."""

import re
import unicodedata

from shapeseek.core.errors import InvalidInputError

_DESIGN_CLASSES = frozenset({*range(1, 35), 99})
_LOCARNO_LABEL = r"LOC(?:ARNO)?\s*(?:\(\d+\))?\s*(?:CL\b\.?)?:?\s*"
_SCHEME_LABEL = re.compile(r"^(?:USPC|CPC|IPC|U\.?S\.?\s*CL\b\.?|INT\.?\s*CL\b\.?):?\s*")
_SUBCLASS = r"\d{1,3}(?:\.\d+)?[A-Z]{0,2}"


def _clean_text(text: str) -> str:
    text = re.sub(r"[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", text))
    return _SCHEME_LABEL.sub("", text.upper().strip())


def normalize_locarno(text: str) -> str | None:
    """Return a Locarno class or subclass, or None if `text` is neither.

    >>> [normalize_locarno(text) for text in ("1404", "LOC (13) Cl. 8/5", "7", "D14")]
    ['14-04', '08-05', '07', None]
    """
    pattern = rf"(?:{_LOCARNO_LABEL})?(\d\d?)(?:\s*[-/. ]\s*(\d\d?)|(\d\d))?"
    if not (match := re.fullmatch(pattern, _clean_text(text))):
        return None
    return "-".join(part.zfill(2) for part in match.groups() if part)


def normalize_class_code(text: str) -> str:
    """Return a US, CPC, IPC or labeled Locarno code as it is stored, and other text unchanged.

    Raises `InvalidInputError` for a design class without a separator that has two readings.

    >>> [normalize_class_code(text) for text in ("D14486", "d 2/908", "320/109", "h02j7/00")]
    ['D14-486', 'D2-908', '320-109', 'H02J 7/00']
    """
    code = re.sub(r"\s*\(\d{4}\.\d\d\)$", "", _clean_text(text))  # a CPC or IPC version
    if code.startswith("LOC"):
        return normalize_locarno(code) or text.strip()
    compact = "".join(re.sub(r"^(D\s?\d\d?)\s+(?=\d)", r"\1-", code).split())
    if match := re.fullmatch(r"([A-HY]\d\d[A-Z])(?:0*(\d{1,4})(/\d+)?)?", compact):
        return f"{match[1]} {match[2]}{match[3] or ''}" if match[2] else match[1]
    if re.fullmatch(r"\d\d-\d\d|[A-HY]\d\d?", compact):  # zeros matter in Locarno and CPC
        return compact
    if match := re.fullmatch(rf"(D?)0*(\d{{1,3}})[-/]0*({_SUBCLASS})", compact):
        return "{}{}-{}".format(*match.groups())
    if match := re.fullmatch(r"D(\d{3,7})((?:\.\d+)?[A-Z]{0,2})", compact):
        return _split_design_code(match[1], match[2]) or text.strip()
    return text.strip()


def _split_design_code(digits: str, suffix: str) -> str | None:
    splits = [
        (int(digits[:length]), digits[length:])
        for length in (1, 2)
        if int(digits[:length]) in _DESIGN_CLASSES
    ]
    # Leading zeros and implied decimals occur only in the USPTO's fixed columns.
    plain = [(main, rest) for main, rest in splits if re.fullmatch(r"[1-9]\d{0,2}", rest)]
    readings = []
    for main_class, rest in plain or splits[-1:]:
        decimals = f".{rest[3:]}".rstrip("0").rstrip(".")
        readings.append(f"D{main_class}-{int(rest[:3])}{decimals}{suffix}")
    if len(readings) > 1:
        raise InvalidInputError(
            "ambiguous-class",
            f"The class D{digits}{suffix} may be {' or '.join(readings)}.",
            "Separate the class from the subclass with a hyphen.",
        )
    return readings[0] if readings else None


def parse_class_list(text: str) -> list[str]:
    """Split and normalize codes. After a comma, a bare subclass is in the preceding US class.

    >>> parse_class_list("D2, D14"), parse_class_list("D14/485, 486; H02J")
    (['D2', 'D14'], ['D14-485', 'D14-486', 'H02J'])
    """
    codes = []
    for group in re.split(r";|\s+or\s+", text, flags=re.IGNORECASE):
        main_class: str | None = None
        for part in filter(None, map(str.strip, group.split(","))):
            is_subclass = main_class is not None and re.fullmatch(_SUBCLASS, part)
            codes.append(normalize_class_code(f"{main_class}/{part}" if is_subclass else part))
            match = re.match(r"(D?\d+)-", codes[-1])
            main_class = match[1] if match else None
    return codes


def parse_subclass_range(text: str) -> tuple[str, str] | None:
    """Return the inclusive bounds of a range of US subclasses, or None if `text` is no range.

    >>> parse_subclass_range("D14/485-495"), parse_subclass_range("D14-485")
    (('D14-485', 'D14-495'), None)
    """
    pattern = rf"(D?\d{{1,3}})[-/]({_SUBCLASS})(?:-|TO|\.\.)(?:\1[-/])?({_SUBCLASS})"
    if not (match := re.fullmatch(pattern, "".join(_clean_text(text).split()))):
        return None
    main_class, low, high = match.groups()
    return normalize_class_code(f"{main_class}/{low}"), normalize_class_code(f"{main_class}/{high}")
