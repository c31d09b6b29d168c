"""Norms and 4-bit matrices as onnxruntime's operators, fused where a WebGPU kernel exists.

On a fast GPU a step's time goes to dispatches and to kernels that use few threads, not to arithmetic.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from ml_dtypes import uint4
from numpy.typing import DTypeLike

from steerscope.export.builder import ABSENT, Builder
from steerscope.export.tensors import Tensors, always_float32
from steerscope.quantise.packed import BLOCK

Precision = Literal["float16", "float32"]
_FOUR_BIT = {"bits": 4, "block_size": BLOCK}


@dataclass(frozen=True)
class Target:
    """Where and how a graph will run, which decides its kernels."""

    precision: Precision
    weights: Literal["inputs", "external", "embedded"]
    """As inputs they are GPU buffers that sessions share."""
    single_row_on_gpu: bool = False
    unpacked: bool = False
    """External matrices become floats when the session is made: eight times the memory, but WebAssembly's
    4-bit kernel would unpack them at every step."""


@dataclass(frozen=True)
class Residual:
    """A sum that is still to be made: the norm that reads it next makes it at no cost."""

    base: str
    update: str = ABSENT


class Layers:
    """Writes operations on `tensors` into `graph`, with the kernels that suit `target`."""

    def __init__(self, graph: Builder, tensors: Tensors, target: Target) -> None:
        self.graph, self.tensors, self.target = graph, tensors, target
        self.dtype = np.dtype(target.precision)
        self._open_gate = ABSENT

    def small(self, name: str) -> str:
        """The entry `name` of `Tensors.small`, as a constant."""
        return self.graph.constant(self.tensors.small[name], self.dtype, name)

    def embed(self, ids: str) -> str:
        """The embeddings of the tokens `ids`."""
        g = self.graph
        values, scales, zero_points = self._matrix("embedding")
        inputs = (g.reshape(values, 0, -1), ids, scales, zero_points)
        embedded = g.op("GatherBlockQuantized", *inputs, quantize_axis=1, **_FOUR_BIT)
        return embedded if self.dtype == np.float32 else g.cast(embedded, self.dtype)

    def linear(self, x: str, name: str, bias: str = ABSENT) -> str:
        """`x` times the matrix `name`, plus the matrix's bias or, if it has none, the value `bias`."""
        g, (rows, width) = self.graph, self._size(name)
        if name in self.tensors.biases:
            bias = g.constant(self.tensors.biases[name], self.dtype, f"{name}.bias")
        # With an odd number of blocks, a row of zero points has padding that DequantizeLinear cannot skip.
        if self.target.unpacked and width % (2 * BLOCK) == 0:
            product = g.op("FusedMatMul", x, self._unpacked(name), transB=1)
            return g.op("Add", product, bias) if bias else product
        return g.op("MatMulNBits", x, *self._matrix(name), ABSENT, bias, N=rows, K=width, **_FOUR_BIT)

    def norm(self, x: str, scale: str) -> str:
        """RMSNorm of `x` over its last axis, with the weights `scale`."""
        return self.graph.op("RMSNormalization", x, scale, epsilon=self.tensors.shape.epsilon)

    def fix_residual_shape(self, shape: str, dtype: DTypeLike) -> None:
        """Gives the residual's constant `shape` and its `dtype`, which allows a faster norm.

        WebGPU's plain norms leave one thread all that a width has beyond a multiple of 256, which makes them
        several times slower. The gated norm shares it out, and a gate that is wide open changes no bit.
        """
        if self.tensors.shape.hidden_size % 256:
            self._open_gate = self.graph.op("Expand", self.graph.constant(32, dtype), shape)

    def add_and_norm(self, h: Residual, scale: str) -> tuple[str, str]:
        """The sum that `h` stands for, and its RMSNorm with the weights `scale`."""
        g, epsilon = self.graph, self.tensors.shape.epsilon
        if self._open_gate:
            total = g.op("Add", h.base, h.update) if h.update else h.base
            return total, g.op(
                "GatedRMSNorm", total, scale, self._open_gate, activation="sigmoid", epsilon=epsilon
            )
        if not h.update:
            return h.base, self.norm(h.base, scale)
        wanted = [True, False, False, True]
        outputs = g.ops("SkipSimplifiedLayerNormalization", wanted, h.base, h.update, scale, epsilon=epsilon)
        return outputs[3], outputs[0]

    def normed_linear(self, h: Residual, norm: str, name: str) -> tuple[str, str]:
        """The sum that `h` stands for, and the matrix `name` applied to its `norm`."""
        if not (self.target.single_row_on_gpu and self._fusable(name) and h.update):
            total, normed = self.add_and_norm(h, self.small(norm))
            return total, self.linear(normed, name)
        # The fused kernel wants Q, K and V apart, which would cost attention a dispatch. So all three
        # travel as its Q, and its K and V are a few rows of zeros that nothing reads.
        g, (rows, width), unused_rows = self.graph, self._size(name), 8
        blocks = (unused_rows, width // BLOCK)
        unused = (
            g.constant(np.zeros((*blocks, BLOCK // 2)), np.uint8, "unused.values"),
            g.constant(np.zeros(blocks), self.dtype, "unused.scales"),
            ABSENT,
        )
        inputs = (h.base, h.update, self.small(norm), *self._matrix(name), *unused, *unused)
        sizes = {"Nq": rows, "Nkv": unused_rows, "K": width, "epsilon": self.tensors.shape.epsilon}
        result, _, _, total = g.ops("MatMulNBitsQkv", 4, *inputs, **sizes, **_FOUR_BIT)
        return total, result

    def normed_swiglu(self, h: Residual, norm: str, gate: str, up: str) -> tuple[str, str]:
        """The sum that `h` stands for, and silu(gate(x)) * up(x), where x is its `norm`."""
        g, (rows, width), scale = self.graph, self._size(gate), self.small(norm)
        matrices = (*self._matrix(gate), *self._matrix(up))
        fused = {
            "activation": "silu",
            "N": rows,
            "K": width,
            "epsilon": self.tensors.shape.epsilon,
            **_FOUR_BIT,
        }
        fusable = self._fusable(gate) and self._fusable(up)
        if self.target.single_row_on_gpu and fusable:
            result, total = g.ops("MatMulNBitsMlp", 2, h.base, h.update, scale, *matrices, **fused)
            return total, result
        total, x = self.add_and_norm(h, scale)
        if self.target.weights == "inputs" and fusable:
            return total, g.op("MatMulNBitsMlp", x, ABSENT, ABSENT, *matrices, **fused)
        return total, g.op("Mul", g.op("QuickGelu", self.linear(x, gate), alpha=1.0), self.linear(x, up))

    def _fusable(self, name: str) -> bool:
        """The fused kernels take neither zero points nor a bias."""
        return f"{name}.zero_points" not in self.tensors.shared and name not in self.tensors.biases

    def _unpacked(self, name: str) -> str:
        g, blocks = self.graph, self.tensors.shared[f"{name}.scales"].shape
        codes = g.external(f"{name}.codes", uint4, self._size(name), file=f"{name}.values")
        if f"{name}.zero_points" in self.tensors.shared:
            zeros = g.external(f"{name}.zeros", uint4, blocks, file=f"{name}.zero_points")
        else:
            zeros = g.constant(np.full(blocks, 8), uint4, f"middle.{blocks}")
        return g.op("DequantizeLinear", codes, self._shared(f"{name}.scales"), zeros, block_size=BLOCK)

    def _size(self, name: str) -> tuple[int, int]:
        rows, blocks = self.tensors.shared[f"{name}.scales"].shape
        return rows, blocks * BLOCK

    def _matrix(self, name: str) -> list[str]:
        return [self._shared(f"{name}.{part}") for part in ("values", "scales", "zero_points")]

    def _shared(self, name: str) -> str:
        if (array := self.tensors.shared.get(name)) is None:
            return ABSENT
        floats = np.dtype(np.float32) if always_float32(name) else self.dtype
        dtype = floats if array.dtype == np.float16 else array.dtype
        if self.target.weights == "embedded":
            return self.graph.constant(array, dtype, name)
        declare = self.graph.input if self.target.weights == "inputs" else self.graph.external
        return declare(name, dtype, array.shape)
