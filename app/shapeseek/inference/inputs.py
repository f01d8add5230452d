"""Images and texts as the inputs of a converted model's graphs."""

import json
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.inference.model_source import TOKENIZER_CONFIG_FILE, TOKENIZER_FILE
from shapeseek.inference.tokenization import TokenizerSource

type Feed = dict[str, Array]

# The files of a converted model, beside those of its tokenizer.
VISION_GRAPH_FILE = "vision.onnx"
VISION_INPUTS_FILE = "vision_inputs.npz"
TEXT_GRAPH_FILE = "text.onnx"
TEXT_POSITIONS_FILE = "text_positions.npy"
GENERIC_EMBEDDING_FILE = "generic_embedding.npy"
TOKEN_EMBEDDINGS_FILE = "token_embeddings.npy"


def _build_interpolation_matrix(source_length: int, target_length: int) -> Array:
    """The target x source matrix of bicubic interpolation along one axis."""
    identity = np.eye(source_length, dtype=np.float32)
    size = source_length, target_length
    matrix: Array = cv2.resize(identity, size, interpolation=cv2.INTER_CUBIC)
    return matrix


class ImageFeeder:
    def __init__(self, directory: Path) -> None:
        with np.load(directory / VISION_INPUTS_FILE) as arrays:
            self._position_grid: Array = arrays["positions"]
            self._mean: Array = arrays["image_mean"]
            self._std: Array = arrays["image_std"]
            self.patch_size = int(arrays["patch_size"])
        self._get_positions = lru_cache(32)(self._interpolate_positions)

    def build_feed(self, image: Array, grid_shape: tuple[int, int], patch_indices: Array) -> Feed:
        """`image` is gray or RGB uint8, and is resized to `grid_shape` (rows, columns) patches.

        `patch_indices` selects the patches that the model gets, in row-major order.
        """
        row_count, column_count = grid_shape
        size = self.patch_size
        image = cv2.resize(image, (column_count * size, row_count * size))
        pixels = (np.atleast_3d(image) / np.float32(255) - self._mean) / self._std
        patches = pixels.reshape(row_count, size, column_count, size, 3).transpose(0, 2, 4, 1, 3)
        return {
            "patches": patches.reshape(row_count * column_count, -1)[patch_indices],
            "positions": self._get_positions(row_count, column_count)[patch_indices],
        }

    def _interpolate_positions(self, row_count: int, column_count: int) -> Array:
        side = len(self._position_grid)
        rows = np.tensordot(_build_interpolation_matrix(side, row_count), self._position_grid, 1)
        positions: Array = _build_interpolation_matrix(side, column_count) @ rows
        return positions.reshape(row_count * column_count, -1)


class TextFeeder:
    """The embedding table (256,000 rows in SigLIP 2) is mapped, so only the used rows are read."""

    def __init__(self, directory: Path) -> None:
        from tokenizers import Padding, Truncation

        self._token_embeddings: Array = np.load(directory / TOKEN_EMBEDDINGS_FILE, mmap_mode="r")
        self._positions: Array = np.load(directory / TEXT_POSITIONS_FILE)
        self._get_tokenizer = TokenizerSource(directory).get_tokenizer
        pad_token = json.loads((directory / TOKENIZER_CONFIG_FILE).read_bytes())["pad_token"]
        pad_id = self._get_tokenizer(pad_token).token_to_id(pad_token)
        if pad_id is None:
            raise ValueError(f"{TOKENIZER_FILE} lacks the pad_token {pad_token!r}")
        # SigLIP was trained on padded sequences, and reads its result from the last position.
        self._padding = Padding(pad_id=pad_id, length=len(self._positions))
        self._truncation = Truncation(len(self._positions))

    def is_truncated(self, text: str) -> bool:
        text = text.lower()
        encoding = self._get_tokenizer(text).encode(text, padding=None, truncation=None)
        return len(encoding.ids) > len(self._positions)

    def build_feed(self, text: str) -> Feed:
        text = text.lower()
        encoding = self._get_tokenizer(text).encode(
            text, padding=self._padding, truncation=self._truncation
        )
        return {"embeddings": self._token_embeddings[encoding.ids] + self._positions}
