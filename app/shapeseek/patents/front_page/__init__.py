"""Bibliographic data from the front page of a patent PDF, by its WIPO ST.9 INID codes."""

from shapeseek.patents.front_page.captions import read_captions
from shapeseek.patents.front_page.reader import read_front_page
from shapeseek.patents.front_page.result import FrontPage, Source

__all__ = ["FrontPage", "Source", "read_captions", "read_front_page"]
