"""The names in an applicant or assignee block, (71) or (73), without their addresses."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile

from shapeseek.patents.front_page.values import DoubtfulValueError, check_legible, join_lines

_LEGAL_FORM = re.compile(
    r"\b(Inc|Incorporated|Ltd|Limited|L\.?L\.?C|L\.?L?\.?P|Co|Corp|Corporation|Company|GmbH|KG|AG"
    r"|S\.A|N\.V|B\.V|University|Institute)\b",
    re.IGNORECASE,
)
_COUNTRY = r"\([A-Z]{2}\)"


def parse_names(lines: Iterator[str], office: str) -> list[str]:
    """Consume only as many `lines` as the office's layout needs."""
    match office:
        case "US":
            names = _parse_us_names(join_lines(lines))
        case "EP":
            text = "\n".join(lines).partition(":")[2].replace("•", "")
            entries = re.split(_COUNTRY, text)[:-1]
            names = [join_lines(_remove_address(entry.strip().split("\n"))) for entry in entries]
        case "WO":
            names = re.findall(r"(?::|\)\s?[.;])\s*([^:;\[\]]+?)\s*\[", join_lines(lines))
        case "CN":
            text = join_lines(takewhile(lambda line: "地址" not in line, lines))
            names = [re.sub(r"^.*?(申请|专利权)人\s*", "", text)]
        case _:  # the first line has the label, and in Japan an identification number
            names = list(islice(lines, 1, 2))
    if not names or not all(names):
        raise DoubtfulValueError("No name is readable.")
    return [check_legible(name.strip()) for name in names]


def _parse_us_names(text: str) -> list[str]:
    """Entries are `name, city, state (country)`. Until 2000, the country had no code."""
    names = []
    for entry in text.partition(":")[2].split(";"):
        entry, country_count = re.subn(rf"\s*{_COUNTRY}\W*$", "", entry.strip())
        parts = re.split(r",\s*", entry)
        if not country_count and (len(parts) < 3 or not re.fullmatch(r"[A-Z][\w. ]+", parts[-1])):
            raise DoubtfulValueError(f"{entry!r} is not a name with an address.")
        # "CO" at the end is Colorado.
        names.append(
            ", ".join(_remove_address(parts[:-1] if len(parts[-1]) == 2 else parts) or parts)
        )
    return names


def _remove_address(parts: list[str]) -> list[str]:
    """A name is the first of `parts`, and extends to the last that contains a legal form."""
    ends = (index for index, part in enumerate(parts) if _LEGAL_FORM.search(part))
    return parts[: max(ends, default=0) + 1]
