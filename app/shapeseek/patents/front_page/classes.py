"""The classification blocks, (51) and (52), in the USPTO importer's spelling."""

import re

from shapeseek.patents.front_page.values import (
    DIGIT,
    DoubtfulValueError,
    check_legible,
    correct_digits,
    remove_spaces,
)

_LOCARNO_CLASSES = frozenset({*range(1, 33), 99})
_VERSION = r"[({]\s*[12][\d\s.,OoIl]{3,9}[)}]"
# A subgroup ends at a version, a separator, or the section letter of the next code.
_GROUP = re.compile(
    rf"([A-HY])({DIGIT}{{2}})([A-Z])({DIGIT}{{1,4}})/({DIGIT}{{2,6}})(?=[;,A-HY]|$)"
)
_US_CLASS = re.compile(
    rf"(D?{DIGIT}{{1,3}}|PLT)/({DIGIT}{{1,3}}(?:\.\d{{1,3}})?[A-Z]{{0,2}}|DIG\.\d+)"
)


def parse_international_codes(lines: list[str]) -> list[str]:
    """Return the IPC or CPC groups. Raises `DoubtfulValueError` if one is damaged.

    >>> parse_international_codes(["Int. Cl.", "GOIS 19/07 (2010.01) H02J", "7/00 (2006.01)"])
    ['G01S 19/07', 'H02J 7/00']
    """
    text = " ".join(lines)
    compact, version_count = re.subn(_VERSION, ";", remove_spaces(text))
    matches = _GROUP.findall(compact)
    if len(matches) < max(version_count, compact.count("/")):
        raise DoubtfulValueError(f"A class code is unreadable in {text!r}.")
    codes = (
        f"{section}{correct_digits(number)}{letter} {correct_digits(f'{group}/{subgroup}')}"
        for section, number, letter, group, subgroup in matches
    )
    check_legible(compact[compact.find("/") :] if matches else "")
    return list(dict.fromkeys(codes))


def parse_us_classes(text: str) -> list[str]:
    """Return the US classes after the label.

    >>> parse_us_classes("...... D13 / 139.1; 32O/109")
    ['D13-139.1', '320-109']
    """
    codes = []
    for part in remove_spaces(text).strip(".…·:;").split(";"):
        if not (match := _US_CLASS.fullmatch(part)):
            raise DoubtfulValueError(f"{part!r} is not a US class.")
        subclass = match[2] if match[2].startswith("DIG") else correct_digits(match[2])
        codes.append(f"{correct_digits(match[1])}-{subclass}")
    return codes


def parse_locarno(text: str) -> str:
    match = re.search(rf"({DIGIT}{{2}})[-\u2013\u2014]({DIGIT}{{2}})$", remove_spaces(text))
    if not match or int(correct_digits(match[1])) not in _LOCARNO_CLASSES:
        raise DoubtfulValueError(f"No Locarno class is readable in {text!r}.")
    return correct_digits(f"{match[1]}-{match[2]}")
