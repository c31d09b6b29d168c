"""The edit primitive as nodes: h += strength * clip(h · read + offset, low, high) * write.

A graph takes a table of edits, which differ by row. The edits of a layer are applied in the table's order.
"""

from functools import partial

import numpy as np

from steerscope.export.layers import Layers, Residual

# A recorded WebGPU step cannot loop, so its graph has this many places at each layer.
EDITS_PER_LAYER = 4


class EditTable:
    """Declares the `edit_*` inputs of `net`'s graph, for a run of `positions` tokens.

    Each way of applying them takes a layer and its output `h`, and gives `h.update` with the changes added.
    """

    def __init__(self, net: Layers, positions: int | str) -> None:
        self._graph, self._dtype, hidden = net.graph, net.dtype, net.tensors.shape.hidden_size

        def column(name: str, sizes: list[int | str], *new_axes: int) -> str:
            given = net.graph.input(f"edit_{name}", np.float32, ["edits", "rows", *sizes])
            return net.graph.op("Unsqueeze", given, net.graph.constant(new_axes))

        # An entry of each broadcasts against [rows, positions, hidden], and `read` is a matrix for each row.
        self._columns = [
            column("read", [hidden], 3),
            column("write", [hidden], 2),
            *(column(name, [], 2, 3) for name in ("offset", "low", "high")),
            column("strength", [positions], 3),
        ]

    def in_a_loop(self, layer: int, h: Residual) -> str:
        """For the CPU: any number of edits, whose layers are the input `edit_layers`."""
        g = self._graph
        here = g.op("Equal", g.input("edit_layers", np.int32, ["edits"]), g.constant(layer, np.int32))
        entries = g.reshape(g.op("NonZero", here), -1)

        def body(turn: str, update: str) -> str:
            return self._apply(g.op("Gather", entries, turn), Residual(h.base, update))

        return g.loop(g.op("Size", entries), body, h.update, self._dtype)

    def in_fixed_places(self, layer: int, h: Residual) -> str:
        """For WebGPU: constants of the session say which entry each place runs, and the rest fold away."""
        g, update = self._graph, h.update
        for place in range(EDITS_PER_LAYER):
            used = g.external(f"edits.{layer}.{place}", np.bool_, [1])
            entry = g.external(f"entry.{layer}.{place}", np.int32, [])
            update = g.when(used, partial(self._apply, entry, Residual(h.base, update)), update, self._dtype)
        return update

    def _apply(self, entry: str, h: Residual) -> str:
        g, narrow = self._graph, self._dtype != np.float32
        read, write, offset, low, high, strength = (g.op("Gather", column, entry) for column in self._columns)
        total = g.op("Add", h.base, h.update)
        # In float16 the product with a long residual, such as the first token's, would overflow.
        along = g.op("MatMul", g.cast(total, np.float32) if narrow else total, read)
        amount = g.op("Min", g.op("Max", g.op("Add", along, offset), low), high)
        change = g.op("Mul", g.op("Mul", amount, strength), write)
        return g.op("Add", h.update, g.cast(change, self._dtype) if narrow else change)
