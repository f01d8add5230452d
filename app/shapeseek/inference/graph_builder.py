"""Building an ONNX graph node by node. Every tensor in it is one sequence, tokens x channels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from shapeseek.core.arrays import Array

# AVX2 adds two uint8 x int8 products in 16 bits: 2 * 255 * 63 fits, and 2 * 255 * 127 saturates.
# With 7-bit weights the integer products are exact, and so equal with and without VNNI.
MAX_WEIGHT_CODE = 63
_MAX_ACTIVATION_CODE = 127


class GraphBuilder:
    """Methods take tensor names or constant arrays, and return the name of their output."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[onnx.TensorProto] = []

    def add_node(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        return self._add_node(operator, 1, inputs, attributes)[0]

    def add_split(self, tokens: str, part_count: int) -> list[str]:
        return self._add_node("Split", part_count, [tokens], {"axis": 1, "num_outputs": part_count})

    def add_linear(self, tokens: str, weight: Array, bias: Array) -> str:
        """`weight` is outputs x inputs."""
        return self.add_node("Add", self.add_node("MatMul", tokens, weight.T), bias)

    def add_quantized_linear(self, tokens: str, weight: Array, bias: Array) -> str:
        """The same in integers, with one scale for each token and one for each output channel.

        A single activation scale ruins SigLIP, in which a few tokens are a thousand times larger.
        """
        weight_scales = np.abs(weight).max(axis=1).clip(1e-12) / np.float32(MAX_WEIGHT_CODE)
        weight_codes = np.rint(weight.T / weight_scales).astype(np.int8)
        axes = np.array([1])
        peaks = self.add_node(
            "Max",
            self.add_node("ReduceMax", tokens, axes),
            self.add_node("Neg", self.add_node("ReduceMin", tokens, axes)),
            np.array(1e-12, np.float32),
        )
        step = np.array(1 / _MAX_ACTIVATION_CODE, np.float32)
        zero_point = np.array(128, np.uint8)
        normalized = self.add_node("Mul", tokens, self.add_node("Reciprocal", peaks))
        codes = self.add_node("QuantizeLinear", normalized, step, zero_point)
        inputs = codes, weight_codes, step, weight_scales, zero_point
        product = self.add_node("MatMulIntegerToFloat", *inputs, domain="com.microsoft")
        return self.add_node("Add", self.add_node("Mul", product, peaks), bias)

    def add_attention(self, query: str, key: str, value: str, head_count: int) -> str:
        """Multi-head attention. `query` is already scaled."""

        def split_heads(tokens: str, axis_order: list[int]) -> str:
            heads = self.add_node("Reshape", tokens, np.array([0, head_count, -1]))
            return self.add_node("Transpose", heads, perm=axis_order)

        logits = self.add_node("MatMul", split_heads(query, [1, 0, 2]), split_heads(key, [1, 2, 0]))
        weights = self.add_node("Softmax", logits, axis=-1)
        heads = self.add_node("MatMul", weights, split_heads(value, [1, 0, 2]))
        heads = self.add_node("Transpose", heads, perm=[1, 0, 2])
        return self.add_node("Reshape", heads, np.array([0, -1]))

    def build_model(
        self, input_widths: Mapping[str, int], outputs: Mapping[str, str]
    ) -> onnx.ModelProto:
        """`outputs` maps each output's public name to its tensor."""
        aliases = [
            helper.make_node("Identity", [tensor], [name]) for name, tensor in outputs.items()
        ]
        graph = helper.make_graph(
            [*self._nodes, *aliases],
            "encoder",
            [
                helper.make_tensor_value_info(name, TensorProto.FLOAT, ["tokens", width])
                for name, width in input_widths.items()
            ],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._initializers,
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def _add_node(
        self,
        operator: str,
        output_count: int,
        inputs: Sequence[str | Array],
        attributes: Mapping[str, Any],
    ) -> list[str]:
        names = [item if isinstance(item, str) else self._add_constant(item) for item in inputs]
        outputs = [f"{operator}_{len(self._nodes)}_{index}" for index in range(output_count)]
        self._nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def _add_constant(self, value: Array) -> str:
        name = f"constant_{len(self._initializers)}"
        self._initializers.append(numpy_helper.from_array(value, name))
        return name
