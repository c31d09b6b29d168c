"""Writes an ONNX graph node by node. A value is its name."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

Shape = Sequence[int | str]
ABSENT = ""

_MICROSOFT_OPERATORS = {
    "FusedMatMul",
    "GatedRMSNorm",
    "GatherBlockQuantized",
    "GroupQueryAttention",
    "MatMulNBits",
    "MatMulNBitsMlp",
    "MatMulNBitsQkv",
    "QuickGelu",
    "SkipSimplifiedLayerNormalization",
}


class Builder:
    """The graph called `name`. Each method adds to it, and returns the names of the values that it made."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []
        self._initialisers: dict[str, onnx.TensorProto] = {}
        self._renamed: dict[str, str] = {}
        self._numbers = count()

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> str:
        """Declares an input. In its `shape`, a string names a size that varies."""
        self._inputs[name] = _declared(name, dtype, shape)
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, shape: Shape) -> None:
        """Makes `value` the output called `name`."""
        # Renamed, because an Identity node would be a buffer copy, which is not a recorded dispatch.
        self._renamed[value] = name
        self._outputs.append(_declared(name, dtype, shape))

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.int64, name: str | None = None) -> str:
        """An initialiser that holds `value`. One with a `name` is stored once, however often it is used."""
        name = name or self._fresh("constant")
        if name not in self._initialisers:
            self._initialisers[name] = numpy_helper.from_array(np.asarray(value, dtype), name)
        return name

    def external(self, name: str, dtype: DTypeLike, shape: Sequence[int], file: str | None = None) -> str:
        """A constant whose bytes are given when a session is made, by default as a file of the same name."""
        tensor = onnx.TensorProto(name=name, data_type=_element_type(dtype), dims=shape)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=file or name)
        self._initialisers[name] = tensor
        return name

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """A node of the operator `kind`, with one output. An optional input may be `ABSENT`."""
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, outputs: int | Sequence[bool], *inputs: str, **attributes: Any) -> list[str]:
        """A node with several outputs: their number, or for each whether it is wanted."""
        wanted = [True] * outputs if isinstance(outputs, int) else outputs
        names = [self._fresh(kind) if is_wanted else ABSENT for is_wanted in wanted]
        domain = "com.microsoft" if kind in _MICROSOFT_OPERATORS else None
        self._nodes.append(helper.make_node(kind, inputs, names, names[0], domain=domain, **attributes))
        return names

    def cast(self, value: str, dtype: DTypeLike) -> str:
        """`value` as `dtype`."""
        return self.op("Cast", value, to=_element_type(dtype))

    def reshape(self, value: str, *shape: int) -> str:
        """As in ONNX, 0 keeps a dimension and -1 takes what is left."""
        return self.op("Reshape", value, self.constant(shape))

    def unsqueeze(self, value: str, axis: int) -> str:
        """`value` with a new `axis` of size one."""
        return self.op("Unsqueeze", value, self.constant([axis]))

    def when(self, condition: str, then: Callable[[], str], otherwise: str, dtype: DTypeLike) -> str:
        """An If node: the value that `then` builds if `condition` holds, and else `otherwise`."""

        def branch(body: Callable[[], str]) -> onnx.GraphProto:
            outer, self._nodes = self._nodes, []
            result = _declared(body(), dtype)
            inner, self._nodes = self._nodes, outer
            return helper.make_graph(inner, self._fresh("branch"), [], [result])

        unchanged = branch(lambda: self.op("Identity", otherwise))
        return self.op("If", condition, then_branch=branch(then), else_branch=unchanged)

    def loop(self, turns: str, body: Callable[[str, str], str], start: str, dtype: DTypeLike) -> str:
        """A Loop node: from `start`, it takes `turns` times what `body` makes of the turn and the value."""
        turn, going, value = (self._fresh(name) for name in ("turn", "going", "value"))
        outer, self._nodes = self._nodes, []
        outputs = [_declared(self.op("Identity", going), np.bool_, []), _declared(body(turn, value), dtype)]
        inner, self._nodes = self._nodes, outer
        inputs = [_declared(turn, np.int64, []), _declared(going, np.bool_, []), _declared(value, dtype)]
        graph = helper.make_graph(inner, self._fresh("body"), inputs, outputs)
        return self.op("Loop", turns, ABSENT, start, body=graph)

    def model(self) -> onnx.ModelProto:
        """The finished graph."""
        for node in self._nodes:
            for names in (node.input, node.output):
                names[:] = [self._renamed.get(name, name) for name in names]
        inputs, initialisers = list(self._inputs.values()), list(self._initialisers.values())
        graph = helper.make_graph(self._nodes, self._name, inputs, self._outputs, initialisers)
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=11, producer_name="steerscope")

    def _fresh(self, kind: str) -> str:
        return f"{kind}_{next(self._numbers)}"


def _declared(name: str, dtype: DTypeLike, shape: Shape | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(dtype), shape)


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
