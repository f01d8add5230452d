"""The image and text encoders of a converted model. Threads can share one."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.inference.inputs import (
    GENERIC_EMBEDDING_FILE,
    TEXT_GRAPH_FILE,
    VISION_GRAPH_FILE,
    ImageFeeder,
    TextFeeder,
)
from shapeseek.inference.runtime import create_session


class ImageFeatures(NamedTuple):
    summary: Array  # one vector for the image. SigLIP's is comparable with its text embeddings
    patch_features: list[Array]  # patches x width, for each requested block


def _select_blocks(block_names: Sequence[str], depths: Sequence[float]) -> list[str]:
    return [block_names[max(round(depth * len(block_names)), 1) - 1] for depth in depths]


class PatchEncoder:
    """Gives the patch tokens at `depths` only. It skips the later blocks, and the summary."""

    def __init__(self, directory: Path, thread_count: int, depths: Sequence[float]) -> None:
        import onnx  # slow to import, and only inspection needs it in a server

        path = directory / VISION_GRAPH_FILE
        model = onnx.load_model(path, load_external_data=False)
        block_names = [output.name for output in model.graph.output if output.name != "summary"]
        self._output_names = _select_blocks(block_names, depths)
        # ONNX Runtime runs every node of a graph, whichever outputs are fetched.
        input_names = [graph_input.name for graph_input in model.graph.input]
        extractor = onnx.utils.Extractor(model)
        pruned = extractor.extract_model(input_names, list(dict.fromkeys(self._output_names)))
        self._feeder = ImageFeeder(directory)
        self._session = create_session(path, thread_count, pruned.SerializeToString())

    def encode_patches(self, image: Array, grid_shape: tuple[int, int]) -> list[Array]:
        """The `patch_features` that `ImageEncoder.encode` gives for all patches."""
        patch_count = grid_shape[0] * grid_shape[1]
        feed = self._feeder.build_feed(image, grid_shape, np.arange(patch_count))
        return [tokens[-patch_count:] for tokens in self._session.run(self._output_names, feed)]


class ImageEncoder:
    def __init__(self, directory: Path, thread_count: int) -> None:
        self._feeder = ImageFeeder(directory)
        self._session = create_session(directory / VISION_GRAPH_FILE, thread_count)
        self._block_names = [
            output.name for output in self._session.get_outputs() if output.name != "summary"
        ]

    def encode(
        self,
        image: Array,
        grid_shape: tuple[int, int],
        patch_indices: Array | None = None,
        depths: Sequence[float] = (1.0,),
    ) -> ImageFeatures:
        """Encode a gray or RGB uint8 `image`, resized to `grid_shape` (rows, columns) patches.

        `patch_indices` selects the patches that the model gets, in row-major order; by default
        all. `depths` selects the blocks that `patch_features` come from, as fractions of the
        model's depth, so that one value serves models of any size.
        """
        if patch_indices is None:
            patch_indices = np.arange(grid_shape[0] * grid_shape[1])
        names = _select_blocks(self._block_names, depths)
        feed = self._feeder.build_feed(image, grid_shape, patch_indices)
        summary, *blocks = self._session.run(["summary", *names], feed)
        return ImageFeatures(summary[0], [tokens[-len(patch_indices) :] for tokens in blocks])


class TextEncoder:
    def __init__(self, directory: Path, thread_count: int) -> None:
        self.feeder = TextFeeder(directory)
        self._session = create_session(directory / TEXT_GRAPH_FILE, thread_count)
        self.generic_embedding: Array = np.load(directory / GENERIC_EMBEDDING_FILE)

    def encode(self, text: str) -> Array:
        """The unit embedding of `text`."""
        [[summary]] = self._session.run(["summary"], self.feeder.build_feed(text))
        embedding: Array = summary / np.linalg.norm(summary)
        return embedding
