"""The worker task that reads a patent PDF's front page and figure descriptions."""

from shapeseek.core.limits import Limits
from shapeseek.patents.front_page import FrontPage, read_captions, read_front_page


def read_patent_pdf(data: bytes, limits: Limits, file_name: str, ocr_budget: float) -> FrontPage:
    # Only workers that read a PDF load ONNX Runtime.
    from shapeseek.inference.ocr import PaddleLineRecognizer

    recognizer = PaddleLineRecognizer()
    page = read_front_page(data, limits, recognizer, file_name, ocr_budget)
    if "number" in page.metadata and (
        captions := read_captions(data, limits, recognizer, str(page.metadata["number"]))
    ):
        page.metadata["captions"] = captions
        page.sources["captions"] = "description"
    return page
