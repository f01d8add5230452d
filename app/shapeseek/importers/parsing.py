"""Decode text, JSON and XML files."""

import json
import re
import unicodedata
from html.entities import html5
from math import inf
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

import charset_normalizer
import defusedxml.ElementTree

from shapeseek.core.errors import InvalidInputError
from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.import_plan import ImportPlan

_XML_DECLARATION = re.compile(rb"""<\?xml[^>]*\sencoding\s*=\s*["']([-\w.]+)["']""")
_NON_ASCII_WORD = re.compile(r"[A-Za-z]{0,20}[^\0-\x7f][^\0-@]{0,20}")


# Western languages do not have four non-ASCII letters in a row, or a line of only such characters.
# Chinese, Korean or Cyrillic text that is decoded as Windows-1252 does.
_MOJIBAKE = re.compile(
    r"(?=[^\0-\x7f]{0,3}[À-ÿ])[^\0-\x7f\xa0]{4,20}|^(?=.?[À-ÿ])[^\0-\x7f]{2,3}(?=\r?$)",
    re.MULTILINE,
)


class DecodedText(NamedTuple):
    text: str
    is_unicode: bool  # False for Windows-1252


def read_text(tree: FileTree, name: str, plan: ImportPlan) -> str:
    """Decode the file `name`, and check its encoding."""
    decoded = decode_text(tree.read(name))
    check_encoding(decoded, name, plan)
    return decoded.text


def check_encoding(decoded: DecodedText, name: str, plan: ImportPlan) -> None:
    """Reject implausible Windows-1252 text. Warn about the rest, which fits many code pages."""
    if decoded.is_unicode:
        return
    if example := _MOJIBAKE.search(decoded.text):
        message = f"{name} is not UTF-8, and as Windows-1252 it reads {example[0]!r}."
        raise InvalidInputError("not-text", message, "Save it as UTF-8, and import it again.")
    if example := _NON_ASCII_WORD.search(decoded.text):
        plan.warn(
            name,
            f"The file is not UTF-8. It was decoded as Windows-1252, which gives {example[0]!r}. "
            "If that is wrong, save it as UTF-8 and import it again with --replace.",
        )


def decode_text(data: bytes) -> DecodedText:
    """Decode UTF-8, UTF-16 or Windows-1252 `data` to NFC text."""
    matches = charset_normalizer.from_bytes(
        data, threshold=inf, cp_isolation=["utf_8", "utf_16", "cp1252"]
    )
    # Valid UTF-8 takes precedence, however unlikely its text is.
    best = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if best is None:
        raise InvalidInputError(
            "not-text", "The file is not UTF-8, UTF-16 or Windows-1252 text.", "Save it as UTF-8."
        )
    text = unicodedata.normalize("NFC", str(best).lstrip("\ufeff"))
    return DecodedText(text, is_unicode=best.encoding != "cp1252")


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(
            "invalid-json", f"It is not JSON: {error}.", "Export it again."
        ) from None


def parse_xml(data: bytes) -> Element:
    """Parse `data`, rejecting entity declarations. HTML's entities replace those of the DTD."""
    parser = defusedxml.ElementTree.XMLParser()
    parser.entity.update((name.removesuffix(";"), text) for name, text in html5.items())
    try:
        # Expat decodes no multi-byte encoding but Unicode's, so it gets decoded text.
        declaration = _XML_DECLARATION.match(data)
        parser.feed(data.decode(declaration[1].decode()) if declaration else data)
        root: Element = parser.close()
    except (ParseError, ValueError, LookupError) as error:
        hint = "Export it again, as UTF-8 unless it declares its encoding."
        if data.count(b"<!DOCTYPE us-patent-") > 1:
            hint = "This is a weekly full-text file. Import the documents with their drawings."
        raise InvalidInputError("invalid-xml", f"The XML is not read: {error}.", hint) from None
    return root


def get_element_text(element: Element | None) -> str:
    """Return the text of `element` and its descendants, with whitespace collapsed."""
    return "" if element is None else " ".join("".join(element.itertext()).split())
