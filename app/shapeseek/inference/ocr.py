"""OCR of single lines with the PP-OCRv6 recognition model in the `rapidocr` wheel.

The model covers Latin, Chinese and Japanese script, but not Hangul or Cyrillic. The package's own
pipeline is not imported: its text detector takes seconds per page, and it can download models.
"""

import unicodedata
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.imaging.line_recognizer import UNCERTAIN_CHARACTER
from shapeseek.inference.runtime import Session, create_session

_MODEL_FILE = "rapidocr/models/PP-OCRv6_rec_small.onnx"
_INPUT_HEIGHT = 48
_MARGIN = 6  # pixels around the line; the model was trained on loose crops
_MIN_INPUT_WIDTH = 32
_MAX_INPUT_WIDTH = 3200  # bounds the time and memory of one call
# Time is proportional to the input width. Below this, repeated narrow characters merge.
_WIDTH_SCALE = 0.75
_MIN_PROBABILITY = 0.5  # higher rejects more correct characters, lower accepts more wrong ones


@cache
def _load_model() -> tuple[Session, list[str]]:
    """The session and its alphabet, in which index 0 is the CTC blank."""
    path = Path(str(distribution("rapidocr").locate_file(_MODEL_FILE)))
    session = create_session(path, thread_count=1)
    characters = session.get_modelmeta().custom_metadata_map["character"]
    return session, ["", *characters.removesuffix("\n").split("\n"), " "]


class PaddleLineRecognizer:
    """A picklable `LineRecognizer`. Each process loads the model on its first call."""

    def recognize_line(self, pixels: Array) -> str:
        if not pixels.size:
            return ""
        session, alphabet = _load_model()
        [[probabilities]] = session.run(None, {session.get_inputs()[0].name: _preprocess(pixels)})
        return _decode_ctc(probabilities, alphabet)


def _preprocess(pixels: Array) -> Array:
    height = _INPUT_HEIGHT - 2 * _MARGIN
    width = round(pixels.shape[1] * height / pixels.shape[0] * _WIDTH_SCALE)
    width = min(max(width, 1), _MAX_INPUT_WIDTH)
    resized = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    right_margin = max(_MARGIN, _MIN_INPUT_WIDTH - width)
    padded = np.pad(resized, ((_MARGIN, _MARGIN), (_MARGIN, right_margin)), constant_values=255)
    return np.tile(padded.astype(np.float32) / 127.5 - 1, (1, 3, 1, 1))


def _decode_ctc(probabilities: Array, alphabet: list[str]) -> str:
    """Greedy decoding: the most probable class of each step, without repeats and blanks."""
    classes = probabilities.argmax(axis=1)
    starts = np.flatnonzero(np.diff(classes, prepend=-1))
    peaks = np.maximum.reduceat(probabilities[np.arange(len(classes)), classes], starts)
    characters = (alphabet[index] for index in classes[starts])
    text = "".join(
        UNCERTAIN_CHARACTER if peak < _MIN_PROBABILITY and character.isalnum() else character
        for character, peak in zip(characters, peaks, strict=True)
    )
    return unicodedata.normalize("NFKC", text).strip()
