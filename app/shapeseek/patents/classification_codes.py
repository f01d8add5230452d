"""Patent class codes (US, CPC, IPC and Locarno): their schemes, hierarchy and order."""

import re

CLASS_FIELD = "class"  # holds any scheme; the USPTO importer puts US classes here
INTERNATIONAL_FIELDS = ("cpc", "ipc")
LOCARNO_FIELD = "locarno"

_INTERNATIONAL = re.compile(r"[A-HY](\d\d([A-Z](\d+(/\d+)?)?)?)?")
_SUBCLASS = re.compile(r"[A-HY]\d\d[A-Z]")
_GROUP = re.compile(r"([A-HY]\d\d[A-Z])(\d{1,4})(?:/(\d+))?")
_LOCARNO = re.compile(r"\d\d?(-\d\d)?")
_US_SUBCLASS = re.compile(r"(D?)(\d{1,3})[-/](\d{1,3})(?:\.(\d+))?([A-Z]*)")
# CPC numbers an indexing code 2000 above its main group: F16H 2055/176 is under F16H 55/00.
_INDEXING_GROUPS = range(2001, 2200)


def _normalize_code(code: str) -> str:
    return "".join(code.upper().split())


def is_international(code: str) -> bool:
    """Whether `code` can be a CPC or IPC code of any level. `D21` is also a US design class."""
    return _INTERNATIONAL.fullmatch(_normalize_code(code)) is not None


def is_only_international(code: str) -> bool:
    """Whether `code` is a CPC or IPC code and cannot be a US class."""
    compact = _normalize_code(code)
    return is_international(code) and (compact[0] != "D" or bool(_SUBCLASS.match(compact)))


def is_locarno(code: str) -> bool:
    return _LOCARNO.fullmatch(_normalize_code(code)) is not None


def is_us_subclass(code: str) -> bool:
    return _US_SUBCLASS.fullmatch(_normalize_code(code)) is not None


def parse_group(code: str) -> tuple[str, int, str] | None:
    """The subclass, main group and subgroup digits of a CPC or IPC group.

    >>> parse_group("a61b 5/0205"), parse_group("F16H2055/176"), parse_group("F16H")
    (('A61B', 5, '0205'), ('F16H', 55, '176'), None)
    """
    match = _GROUP.fullmatch(_normalize_code(code))
    if not match:
        return None
    main_group = int(match[2])
    if main_group in _INDEXING_GROUPS:
        main_group -= 2000
    return match[1], main_group, match[3] or "00"


def split_levels(code: str) -> str:
    """A class code as its levels, each closed by a space, so that ancestors are prefixes.

    >>> split_levels("D02-95"), split_levels("h02j 7/00"), split_levels("H02J7/02")
    ('D 2 95 ', 'H 2 J 7 ', 'H 2 J 7 02 ')
    """
    if group := parse_group(code):
        code = "{} {}/{}".format(*group)
    # Zeros after / or . are significant. A CPC or IPC main group, /00, contains its subgroups.
    parts = re.findall(r"([/.]?)(\d+|[^\W\d_]+)", code.upper().strip().removesuffix("/00"))
    return "".join(
        f"{part if separator else part.lstrip('0') or '0'} " for separator, part in parts
    )


def get_sort_key(code: str) -> str:
    """A string that sorts codes in schedule order, or "" if `code` is no group or US subclass.

    The key starts with the scheme: `I` for CPC and IPC, `U` for US and Locarno.

    >>> sorted(["A61B 10/00", "A61B 5/03", "A61B 5/0205"], key=get_sort_key)
    ['A61B 5/0205', 'A61B 5/03', 'A61B 10/00']
    """
    if group := parse_group(code):
        subclass, main_group, subgroup = group
        return f"I{subclass}{main_group:04}/{subgroup.rstrip('0')}"
    if match := _US_SUBCLASS.fullmatch(_normalize_code(code)):
        design, main_class, subclass, decimals, letters = match.groups("")
        return f"U{design}{int(main_class):03}-{int(subclass):03}.{decimals.rstrip('0')} {letters}"
    return ""
