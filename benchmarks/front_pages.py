"""Accuracy and CPU time of reading front pages, without file names.

    python -m benchmarks.front_pages DIRECTORY

DIRECTORY has patent PDFs and `front-pages.csv`: a `file` column and one column per field.
"""

import argparse
import csv
import io
import time
from collections import Counter
from pathlib import Path

from shapeseek.core.limits import Limits
from shapeseek.imaging.io.pdf import PdfFile
from shapeseek.inference.ocr import PaddleLineRecognizer
from shapeseek.patents.front_page import FrontPage, read_front_page
from shapeseek.patents.numbers import is_same_kind, parse_patent_number


def grade_field(page: FrontPage, name: str, expected: str) -> str:
    """Return "right", "empty" or "wrong"."""
    if name not in page.metadata:
        return "empty"
    actual = str(page.metadata[name])
    if name != "number":
        return "right" if actual.casefold() == expected.casefold() else "wrong"
    number, kind_code = parse_patent_number(expected) or ("", "")
    is_same_number = parse_patent_number(actual) == (number, "")
    is_right = is_same_number and is_same_kind(kind_code, str(page.metadata.get("kind_code", "")))
    return "right" if is_right else "wrong"


def rasterize_pdf(data: bytes) -> bytes:
    """The first two pages as a bilevel scan without a text layer."""
    pdf = PdfFile(data, Limits(), is_color=False)
    pages = [pdf.decode_image(index).convert("1", dither=0) for index in range(min(len(pdf), 2))]
    output = io.BytesIO()
    pages[0].save(output, "PDF", save_all=True, append_images=pages[1:], resolution=300)
    return output.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rasterize", action="store_true", help="remove the text layers first")
    parser.add_argument("--verbose", action="store_true", help="print all fields")
    arguments = parser.parse_args()
    recognizer = PaddleLineRecognizer()
    totals = Counter[str]()
    with (arguments.directory / "front-pages.csv").open(encoding="utf-8", newline="") as table:
        rows = list(csv.DictReader(table))
    for row in rows:
        file = row.pop("file")
        data = (arguments.directory / file).read_bytes()
        if arguments.rasterize:
            data = rasterize_pdf(data)
        start = time.process_time()
        page = read_front_page(data, Limits(), recognizer)
        seconds = time.process_time() - start
        print(f"{file:24}{seconds:6.3f} s  {', '.join(sorted(set(page.sources.values())))}")
        for name, expected in row.items():
            if expected:
                grade = grade_field(page, name, expected)
                totals[grade] += 1
                if grade != "right":
                    print(f"    {grade} {name}: {page.metadata.get(name)!r}, expected {expected!r}")
        for name, reason in page.doubts.items():
            print(f"    doubtful {name}: {reason}")
        if arguments.verbose:
            print(f"    {page.metadata}")
    for grade in ("right", "empty", "wrong"):
        print(f"{grade}: {totals[grade]} ({totals[grade] / totals.total():.1%})")


if __name__ == "__main__":
    main()
