"""The interface of an OCR engine."""

from typing import Protocol

from shapeseek.core.arrays import Array

UNCERTAIN_CHARACTER = "\N{REPLACEMENT CHARACTER}"


class LineRecognizer(Protocol):
    def recognize_line(self, pixels: Array) -> str:
        """Return the text of one upright, tightly cropped line: 2-D uint8, dark on light.

        A letter or digit of low probability is returned as `UNCERTAIN_CHARACTER`.
        """
        ...
