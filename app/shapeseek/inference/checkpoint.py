"""One tower of a safetensors checkpoint, with its tensors under DINOv2's names."""

import re
from pathlib import Path
from typing import Literal

import ml_dtypes  # noqa: F401 (it registers bfloat16 with NumPy)
import numpy as np
from safetensors import safe_open

from shapeseek.core.arrays import Array
from shapeseek.inference.model_source import WEIGHTS_FILE, read_tower_config

type Tower = Literal["vision", "text"]

_ROW_BATCH_SIZE = 8192
# Matches the tensors of a tower under any one prefix, which skips classifiers on top of it.
_TOWER_TENSOR = re.compile(r"(?:\w+\.)*?((?:embeddings|encoder|layernorm|head)\..*)")
_NAME_REPLACEMENTS = {
    "layernorm_before|layer_norm1": "norm1",
    "layernorm_after|layer_norm2": "norm2",
    "post_layernorm|final_layer_norm": "layernorm",
    "layers": "layer",
    "self_attn.q_proj": "attention.attention.query",
    "self_attn.k_proj": "attention.attention.key",
    "self_attn.v_proj": "attention.attention.value",
    "self_attn.out_proj": "attention.output.dense",
    r"patch_embedding\b": "patch_embeddings.projection",
    "position_embedding.weight": "position_embeddings",
    "intermediate.dense": "mlp.fc1",
    r"(?<=\d\.)output.dense": "mlp.fc2",
}


def _normalize_tensor_name(name: str) -> str | None:
    for pattern, replacement in _NAME_REPLACEMENTS.items():
        name = re.sub(pattern, replacement, name)
    match = _TOWER_TENSOR.fullmatch(name)
    return match[1] if match else None


class Checkpoint:
    """Tensors are read from the mapped file one at a time, as float32."""

    def __init__(self, directory: Path, tower: Tower) -> None:
        self.config = read_tower_config(directory, tower)
        self._file = safe_open(directory / WEIGHTS_FILE, "np")
        stored_names: list[str] = self._file.keys()  # type: ignore[no-untyped-call]
        self._stored_names = {
            name: stored_name
            for stored_name in stored_names
            if ("text_model." in stored_name) == (tower == "text")
            and (name := _normalize_tensor_name(stored_name))
        }

    def __contains__(self, name: str) -> bool:
        return name in self._stored_names

    def read_tensor(self, name: str) -> Array:
        if name not in self:
            raise ValueError(f"{WEIGHTS_FILE} lacks the tensor {name}")
        tensor = self._file.get_tensor(self._stored_names[name])  # type: ignore[no-untyped-call]
        return np.asarray(tensor, np.float32)

    def read_float16_table(self, name: str) -> Array:
        """A large matrix, converted in batches of rows so that it is never held in float32."""
        source = self._file.get_slice(self._stored_names[name])  # type: ignore[no-untyped-call]
        table = np.empty(source.get_shape(), np.float16)
        for start in range(0, len(table), _ROW_BATCH_SIZE):
            stop = min(start + _ROW_BATCH_SIZE, len(table))
            table[start:stop] = source[start:stop]
        return table

    def read_affine(self, layer: str) -> tuple[Array, Array]:
        """The layer's weight and bias. A missing bias is zero."""
        weight = self.read_tensor(f"{layer}.weight")
        if f"{layer}.bias" not in self:
            return weight, np.zeros(len(weight), np.float32)
        return weight, self.read_tensor(f"{layer}.bias")
