"""Converting a model's published files into ONNX graphs and their inputs.

`model_store` runs this module as a process, so that its memory is returned when it ends.
"""

import json
import logging
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from filelock import FileLock

from shapeseek.core.processes import get_cpu_count
from shapeseek.inference import calibration, inputs, model_source
from shapeseek.inference.checkpoint import Checkpoint
from shapeseek.inference.model_store import get_cache_directory, get_converted_directory
from shapeseek.inference.prompts import GENERIC_PROMPTS
from shapeseek.inference.runtime import Precision, create_session, select_precision
from shapeseek.inference.tokenization import convert_tokenizer
from shapeseek.inference.transformer_graph import TransformerGraph, read_position_embeddings

# The least cosine between a quantized graph's summary and the float32 graph's, on each
# calibration input. A model that falls below it stays in float32.
MIN_QUANTIZED_COSINE = 0.98
_IMAGENET_NORMALIZATION = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
log = logging.getLogger(__name__)


def _save_model(model: onnx.ModelProto, path: Path) -> None:
    """The weights go into a second file, since a protobuf holds at most 2 GiB."""
    weights_path = path.with_suffix(".weights")
    weights_path.unlink(missing_ok=True)  # the library would append to it
    onnx.save_model(model, path, save_as_external_data=True, location=weights_path.name)
    shutil.copymode(path, weights_path)  # the library makes it readable by its owner alone


def _compute_summaries(path: Path, feeds: Sequence[inputs.Feed]) -> np.ndarray:
    session = create_session(path, get_cpu_count())
    summaries = np.concatenate([session.run(["summary"], feed)[0] for feed in feeds])
    return np.asarray(summaries / np.linalg.norm(summaries, axis=1, keepdims=True))


def _write_graph(
    checkpoint: Checkpoint,
    add_tower: Callable[[TransformerGraph], None],
    feeds: Sequence[inputs.Feed],
    path: Path,
    precision: Precision,
) -> None:
    graph = TransformerGraph(checkpoint)
    add_tower(graph)
    _save_model(graph.build_model(), path)
    expected = _compute_summaries(path, feeds)
    if precision == "float32":
        return
    _save_model(graph.build_calibration_model(), path)
    statistics = calibration.calibrate_channels(create_session(path, get_cpu_count()), feeds)
    quantized_graph = TransformerGraph(checkpoint, statistics)
    add_tower(quantized_graph)
    _save_model(quantized_graph.build_model(), path)
    cosine = (_compute_summaries(path, feeds) * expected).sum(axis=1).min()
    if not cosine >= MIN_QUANTIZED_COSINE:
        log.warning("%s stays in float32: its int8 output has a cosine of %.3f", path.name, cosine)
        _save_model(graph.build_model(), path)


def _convert_vision_tower(source: Path, target: Path, precision: Precision) -> None:
    checkpoint = Checkpoint(source, "vision")
    normalization = _IMAGENET_NORMALIZATION
    if (preprocessor_path := source / model_source.PREPROCESSOR_FILE).exists():
        normalization = normalization | json.loads(preprocessor_path.read_bytes())
    projection = checkpoint.read_tensor("embeddings.patch_embeddings.projection.weight")
    np.savez(
        target / inputs.VISION_INPUTS_FILE,
        positions=read_position_embeddings(checkpoint).grid,
        image_mean=np.array(normalization["image_mean"], np.float32),
        image_std=np.array(normalization["image_std"], np.float32),
        patch_size=projection.shape[-1],
    )
    feeds = list(calibration.generate_image_feeds(inputs.ImageFeeder(target)))
    path = target / inputs.VISION_GRAPH_FILE
    _write_graph(checkpoint, TransformerGraph.add_vision_tower, feeds, path, precision)


def _convert_text_tower(source: Path, target: Path, precision: Precision) -> None:
    """Does nothing for a model without a text tower or a tokenizer."""
    checkpoint = Checkpoint(source, "text")
    tokenizer_files = model_source.TOKENIZER_FILE, model_source.TOKENIZER_CONFIG_FILE
    has_tokenizer = all((source / name).exists() for name in tokenizer_files)
    if not has_tokenizer or "head.weight" not in checkpoint:
        return
    convert_tokenizer(source, target)
    config_name = model_source.TOKENIZER_CONFIG_FILE
    shutil.copyfile(source / config_name, target / config_name)
    positions = checkpoint.read_tensor("embeddings.position_embeddings")
    np.save(target / inputs.TEXT_POSITIONS_FILE, positions)
    table = checkpoint.read_float16_table("embeddings.token_embedding.weight")
    np.save(target / inputs.TOKEN_EMBEDDINGS_FILE, table)
    del table
    feeder = inputs.TextFeeder(target)
    feeds = list(calibration.generate_text_feeds(feeder))
    path = target / inputs.TEXT_GRAPH_FILE
    _write_graph(checkpoint, TransformerGraph.add_text_tower, feeds, path, precision)
    generic_embeddings = _compute_summaries(path, list(map(feeder.build_feed, GENERIC_PROMPTS)))
    np.save(target / inputs.GENERIC_EMBEDDING_FILE, generic_embeddings.mean(axis=0))


def convert_files(source: Path, target: Path, precision: Precision) -> None:
    """Write the converted model into the existing directory `target`."""
    _convert_vision_tower(source, target, precision)
    _convert_text_tower(source, target, precision)


def _fetch_files(model_name: str) -> tuple[Path, model_source.ModelIdentity]:
    """The hub is asked only if the files are missing, so that its updates change no collection."""
    pinned_identity = model_source.PINNED_MODELS.get(model_name)
    if source := model_source.find_local_files(model_name):
        identity = model_source.compute_identity(source)
        if pinned_identity in (None, identity):
            return source, identity
    source = model_source.download_files(model_name)
    identity = model_source.compute_identity(source)
    if pinned_identity and identity != pinned_identity:
        raise ValueError(
            f"its files have the digest {identity.digest}, not {pinned_identity.digest}"
        )
    return source, identity


def install_model(model_name: str) -> None:
    """Download and convert a model. Its directory appears whole or not at all."""
    cache_directory = get_cache_directory()
    cache_directory.mkdir(parents=True, exist_ok=True)
    source, identity = _fetch_files(model_name)
    target = get_converted_directory(identity)
    with FileLock(target.with_suffix(".lock")):
        if target.exists():
            return
        for abandoned in cache_directory.glob(f"{target.name}.partial*"):  # of a killed process
            shutil.rmtree(abandoned)
        with TemporaryDirectory(prefix=f"{target.name}.partial", dir=cache_directory) as parent:
            staging_directory = Path(parent, "model")
            staging_directory.mkdir()
            convert_files(source, staging_directory, select_precision())
            os.sync()  # or a power failure could leave the directory with truncated files
            staging_directory.rename(target)


if __name__ == "__main__":
    try:
        install_model(sys.argv[1])
    except Exception as error:  # the hub, safetensors and ONNX Runtime each have their own types
        print(f"{type(error).__name__}: {error}".splitlines()[0])
        sys.exit(1)
