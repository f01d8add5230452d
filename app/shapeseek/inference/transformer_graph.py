"""The transformers of ViT, DeiT, DINOv2 and SigLIP as ONNX graphs, built from their weights.

Patch extraction, position interpolation and the token lookup run in NumPy (see `encoders`), so a
graph takes any number of tokens from any grid.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import onnx

from shapeseek.core.arrays import Array
from shapeseek.inference.checkpoint import Checkpoint
from shapeseek.inference.graph_builder import GraphBuilder


class ChannelStatistics(NamedTuple):
    """Of each channel of a layer norm's output, on the calibration inputs."""

    mean: Array
    std: Array


type Calibration = Mapping[str, ChannelStatistics]  # by the layer norm's name


def _floor_scale(scale: Array) -> Array:
    """A channel that is inactive in calibration must still get a finite gain."""
    floored: Array = scale + 0.1 * scale.mean() + 1e-12
    return floored


class TransformerGraph:
    """With a `calibration`, the blocks after the first are quantized. Without, all is float32.

    The first block stays in float32 because its error would dominate the output's.
    """

    def __init__(self, checkpoint: Checkpoint, calibration: Calibration | None = None) -> None:
        self._checkpoint = checkpoint
        self._config = checkpoint.config
        self._calibration = calibration
        self._builder = GraphBuilder()
        self._norm_outputs: dict[str, str] = {}
        self._input_widths: dict[str, int] = {}
        self._outputs: dict[str, str] = {}

    def add_vision_tower(self) -> None:
        """Inputs: `patches` and `positions`. Outputs: `summary`, and `block_N` from N = 1.

        `block_N` is that block's tokens after the final layer norm, with the patch tokens last.
        `summary` is SigLIP's attention-pooled embedding, else the class token, else the mean token.
        """
        weight, bias = self._checkpoint.read_affine("embeddings.patch_embeddings.projection")
        weight = weight.reshape(len(weight), -1)
        self._input_widths = {"patches": weight.shape[1], "positions": len(weight)}
        tokens = self._builder.add_linear("patches", weight, bias)
        tokens = self._builder.add_node("Add", tokens, "positions")
        prefix_tokens = read_position_embeddings(self._checkpoint).prefix_tokens
        if len(prefix_tokens):
            tokens = self._builder.add_node("Concat", prefix_tokens, tokens, axis=0)
        for index in range(self._config["num_hidden_layers"]):
            tokens = self._add_block(index, tokens)
            normalized = self._add_layer_norm(tokens, *self._checkpoint.read_affine("layernorm"))
            self._outputs[f"block_{index + 1}"] = normalized
        if "head.probe" in self._checkpoint:
            summary = self._add_attention_pooling(normalized)
        elif len(prefix_tokens):
            summary = self._builder.add_node("Gather", normalized, np.array([0]))
        else:
            summary = self._builder.add_node("ReduceMean", normalized, np.array([0]))
        self._outputs["summary"] = summary

    def add_text_tower(self) -> None:
        """Input: `embeddings`, of tokens plus positions, padding included. Output: `summary`."""
        tokens = "embeddings"
        for index in range(self._config["num_hidden_layers"]):
            tokens = self._add_block(index, tokens)
        last_token = self._builder.add_node("Gather", tokens, np.array([-1]))
        last_token = self._add_layer_norm(last_token, *self._checkpoint.read_affine("layernorm"))
        summary = self._builder.add_linear(last_token, *self._checkpoint.read_affine("head"))
        self._input_widths = {"embeddings": self._config["hidden_size"]}
        self._outputs = {"summary": summary}

    def build_model(self) -> onnx.ModelProto:
        return self._builder.build_model(self._input_widths, self._outputs)

    def build_calibration_model(self) -> onnx.ModelProto:
        """The same graph, whose outputs are those of the blocks' layer norms, by name."""
        return self._builder.build_model(self._input_widths, self._norm_outputs)

    def _add_block(self, index: int, tokens: str) -> str:
        prefix = f"encoder.layer.{index}."
        builder = self._builder
        read_affine = self._checkpoint.read_affine
        is_quantized = self._calibration is not None and index > 0
        add_linear = builder.add_quantized_linear if is_quantized else builder.add_linear

        def add_normalized_linear(norm: str, tokens: str, weight: Array, bias: Array) -> str:
            scale, shift = read_affine(norm)
            if self._calibration is not None and is_quantized:
                # Centering and SmoothQuant scaling (Xiao et al., 2023) fold into the layer norm.
                mean, std = self._calibration[norm]
                gain = np.sqrt(_floor_scale(np.sqrt((weight**2).mean(axis=0))) / _floor_scale(std))
                bias = bias + weight @ mean
                weight = weight / gain
                scale = scale * gain
                shift = (shift - mean) * gain
            self._norm_outputs[norm] = self._add_layer_norm(tokens, scale, shift)
            return add_linear(self._norm_outputs[norm], weight, bias)

        def add_residual(tokens: str, branch: str, layer: str, layer_scale: str) -> str:
            weight, bias = read_affine(prefix + layer)
            if prefix + layer_scale in self._checkpoint:
                scale = self._checkpoint.read_tensor(prefix + layer_scale)
                weight = weight * scale[:, None]
                bias = bias * scale
            return builder.add_node("Add", tokens, add_linear(branch, weight, bias))

        packed = add_normalized_linear(prefix + "norm1", tokens, *self._read_qkv(prefix))
        query, key, value = builder.add_split(packed, 3)
        attended = builder.add_attention(query, key, value, self._config["num_attention_heads"])
        tokens = add_residual(tokens, attended, "attention.output.dense", "layer_scale1.lambda1")

        is_gated = self._config.get("use_swiglu_ffn", False)
        first, second = (
            ("mlp.weights_in", "mlp.weights_out") if is_gated else ("mlp.fc1", "mlp.fc2")
        )
        hidden = add_normalized_linear(prefix + "norm2", tokens, *read_affine(prefix + first))
        hidden = self._add_swiglu(hidden) if is_gated else self._add_gelu(hidden)
        return add_residual(tokens, hidden, second, "layer_scale2.lambda1")

    def _read_qkv(self, prefix: str) -> tuple[Array, Array]:
        """The query, key and value layers as one, with the attention scale in the query."""
        layers = (f"{prefix}attention.attention.{name}" for name in ("query", "key", "value"))
        weights, biases = zip(*map(self._checkpoint.read_affine, layers), strict=True)
        scales = np.array([self._head_size**-0.5, 1, 1], np.float32).repeat(len(biases[0]))
        return np.concatenate(weights) * scales[:, None], np.concatenate(biases) * scales

    @property
    def _head_size(self) -> int:
        return int(self._config["hidden_size"] // self._config["num_attention_heads"])

    def _add_layer_norm(self, tokens: str, scale: Array, shift: Array) -> str:
        epsilon = self._config["layer_norm_eps"]
        return self._builder.add_node("LayerNormalization", tokens, scale, shift, epsilon=epsilon)

    def _add_gelu(self, tokens: str) -> str:
        approximation = "none" if self._config["hidden_act"] == "gelu" else "tanh"
        return self._builder.add_node("Gelu", tokens, approximate=approximation)

    def _add_swiglu(self, tokens: str) -> str:
        gate, values = self._builder.add_split(tokens, 2)
        silu = self._builder.add_node("Mul", gate, self._builder.add_node("Sigmoid", gate))
        return self._builder.add_node("Mul", silu, values)

    def _add_attention_pooling(self, tokens: str) -> str:
        """SigLIP's head. Its query is constant, so the keys reduce to one column for each head."""
        add_node = self._builder.add_node
        add_linear = self._builder.add_linear
        read_tensor = self._checkpoint.read_tensor
        read_affine = self._checkpoint.read_affine
        query_weight, key_weight, value_weight = np.split(
            read_tensor("head.attention.in_proj_weight"), 3
        )
        query_bias, _, value_bias = np.split(read_tensor("head.attention.in_proj_bias"), 3)
        head_shape = -1, self._head_size, len(query_bias)
        query = query_weight @ read_tensor("head.probe").ravel() + query_bias
        logit_weight = (query[:, None] * key_weight).reshape(head_shape).sum(axis=1)
        logits = add_node("MatMul", tokens, logit_weight.T * self._head_size**-0.5)
        attention = add_node("Softmax", add_node("Transpose", logits), axis=-1)
        means = add_node("Unsqueeze", add_node("MatMul", attention, tokens), np.array([1]))
        values = add_node("MatMul", means, value_weight.reshape(head_shape).transpose(0, 2, 1))
        values = add_node("Add", add_node("Reshape", values, np.array([1, -1])), value_bias)
        pooled = add_linear(values, *read_affine("head.attention.out_proj"))
        hidden = self._add_layer_norm(pooled, *read_affine("head.layernorm"))
        hidden = self._add_gelu(add_linear(hidden, *read_affine("head.mlp.fc1")))
        return add_node("Add", pooled, add_linear(hidden, *read_affine("head.mlp.fc2")))


class PositionEmbeddings(NamedTuple):
    prefix_tokens: Array  # class, distillation and register tokens, with their positions added
    grid: Array  # side x side x width, for the patches


def read_position_embeddings(checkpoint: Checkpoint) -> PositionEmbeddings:
    width = checkpoint.config["hidden_size"]

    def read_tokens(*names: str) -> Array:
        present = (f"embeddings.{name}" for name in names if f"embeddings.{name}" in checkpoint)
        tensors = [checkpoint.read_tensor(name).reshape(-1, width) for name in present]
        return np.concatenate([np.empty((0, width), np.float32), *tensors])

    positions = checkpoint.read_tensor("embeddings.position_embeddings").reshape(-1, width)
    class_tokens = read_tokens("cls_token", "distillation_token")
    class_tokens = class_tokens + positions[: len(class_tokens)]
    patch_positions = positions[len(class_tokens) :]
    side = round(len(patch_positions) ** 0.5)
    return PositionEmbeddings(
        np.concatenate([class_tokens, read_tokens("register_tokens")]),
        patch_positions.reshape(side, side, width),
    )
