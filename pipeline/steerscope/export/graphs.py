"""Each graph that ships, put together from the network's parts. docs/architecture.md lists them."""

import numpy as np
import onnx

from steerscope.export.builder import Builder
from steerscope.export.edits import EditTable
from steerscope.export.layers import Precision, Residual, Target
from steerscope.export.network import TOP, Distribution, Lengths, ModelGraph, Steer
from steerscope.export.tensors import Tensors


def gpu_prefill(tensors: Tensors, precision: Precision, edits: bool = False) -> onnx.ModelProto:
    """Fills the KV cache from a prompt, and gives its residuals. With `edits` it takes an edit table."""
    g = Builder("prefill")
    net = ModelGraph(g, tensors, Target(precision, "inputs"))
    ids = g.input("input_ids", np.int32, ["rows", "positions"])
    steering = [EditTable(net, "positions").in_fixed_places] if edits else []
    levels, _ = net.blocks(ids, _given_lengths(g), steering)
    for number, level in enumerate(levels):
        g.output(f"level.{number}", level, net.dtype, ["rows", "positions", tensors.shape.hidden_size])
    return g.model()


def gpu_step(
    tensors: Tensors, precision: Precision, single_row: bool = False, edits: bool = False
) -> onnx.ModelProto:
    """One token for each row. With `single_row` more kernels fuse. With `edits` it takes an edit table."""
    g = Builder("step")
    net = ModelGraph(g, tensors, Target(precision, "inputs", single_row))
    hidden = tensors.shape.hidden_size

    def steer(layer: int, h: Residual) -> str:
        # The flag is a constant by the time a session is made, so an unsteered layer costs no dispatch.
        flag = g.external(f"steers.{layer}", np.bool_, [1])
        vector = g.input(f"steering.{layer}", net.dtype, ["rows", 1, hidden])
        return g.when(flag, lambda: g.op("Add", h.update, vector), h.update, net.dtype)

    ids = g.input("input_ids", np.int32, ["rows", 1])
    net.fix_residual_shape(g.op("Concat", g.op("Shape", ids), g.constant([hidden]), axis=0), net.dtype)
    steering = [steer, EditTable(net, 1).in_fixed_places] if edits else [steer]
    levels, normed = net.blocks(ids, _given_lengths(g), steering)
    residuals = g.cast(g.op("Concat", *levels, axis=1), np.float32)
    g.output("residuals", residuals, np.float32, ["rows", len(levels), hidden])
    logits = net.logits(g.cast(normed, np.float32))
    g.output("logits", logits, np.float32, ["rows", 1, tensors.padded_token_count])
    _add_choice(net, g.reshape(logits, 0, -1), ids, g.external("penalises", np.bool_, [1]))
    return g.model()


def cpu_step(tensors: Tensors, unpacked: bool, edits: bool = False) -> onnx.ModelProto:
    """Serves the prompt too, since each further session would hold its own copy of the weights.

    With `unpacked` the matrices become floats at load. With `edits` it takes an edit table.
    """
    g = Builder("step")
    net = ModelGraph(g, tensors, Target("float32", "external", unpacked=unpacked))
    ids = g.input("input_ids", np.int32, ["rows", "positions"])
    levels, normed = net.blocks(ids, _given_lengths(g), _cpu_steering(net, ids, edits))
    residuals = g.op("Concat", *(g.unsqueeze(level, 2) for level in levels), axis=2)
    g.output(
        "residuals", residuals, np.float32, ["rows", "positions", len(levels), tensors.shape.hidden_size]
    )
    _add_choice(
        net, net.logits(g.reshape(_last(g, normed), 0, -1)), _last(g, ids), g.constant([True], np.bool_)
    )
    return g.model()


def gpu_lens(tensors: Tensors, fitted: bool = False) -> onnx.ModelProto:
    """Follows a step, whose logits are the last level's. A `fitted` lens's translator comes between them.

    The head works in tiles of 16 levels, so to leave that one out can save a whole tile.
    """
    g = Builder("lens")
    net, layers = ModelGraph(g, tensors, Target("float32", "inputs")), tensors.shape.layers
    source = "translated" if fitted else "residuals"
    residuals = g.input(source, np.float32, ["rows", layers + 1, tensors.shape.hidden_size])
    earlier = g.op("Slice", residuals, g.constant([0]), g.constant([layers]), g.constant([1]))
    sizes = g.constant([layers, tensors.shape.hidden_size])
    net.fix_residual_shape(g.op("Concat", _size(g, residuals, 0), sizes, axis=0), np.float32)
    last = g.input("logits", np.float32, ["rows", 1, tensors.padded_token_count])
    logits = g.op("Concat", net.readout(earlier), last, axis=1)
    _add_lens(net, net.softmax(_scores(net, logits) if fitted else logits))
    return g.model()


def readout(tensors: Tensors, target: Target) -> onnx.ModelProto:
    """Any lens of kept residuals, after its translator if it has one, with pinned tokens."""
    g = Builder("readout")
    net, levels = ModelGraph(g, tensors, target), tensors.shape.layers + 1
    residuals = g.input("residuals", np.float32, ["rows", levels, tensors.shape.hidden_size])
    softmax = net.softmax(_scores(net, net.readout(residuals)))
    pinned = g.input("pinned_ids", np.int32, ["pinned"])
    weights, scores = (g.op("Gather", values, pinned, axis=2) for values in (softmax.weights, softmax.scores))
    g.output("pinned_probs", g.op("Div", weights, softmax.total), np.float32, ["rows", levels, "pinned"])
    g.output("pinned_scores", scores, np.float32, ["rows", levels, "pinned"])
    _add_lens(net, softmax)
    return g.model()


def standalone(tensors: Tensors, precision: Precision, edits: bool = False) -> onnx.ModelProto:
    """One file for plain onnxruntime: logits and lens of the last position.

    With `edits` it also takes an edit table, and reads directions at every position.
    """
    g = Builder("model")
    net = ModelGraph(g, tensors, Target(precision, "embedded"))
    ids = g.input("input_ids", np.int32, ["rows", "positions"])
    total = g.cast(g.op("Add", _size(g, "past.0.key", 2), _size(g, ids, 1)), np.int32)
    last_position = g.op("Expand", g.op("Sub", total, g.constant(1, np.int32)), _size(g, ids, 0))
    levels, normed = net.blocks(ids, Lengths(last_position, total), _cpu_steering(net, ids, edits))
    residuals = g.cast(g.op("Concat", *(_last(g, level) for level in levels), axis=1), np.float32)
    _add_lens(net, net.softmax(net.readout(residuals)))
    logits = net.logits(g.cast(g.reshape(_last(g, normed), 0, -1), np.float32))
    logits = g.op("Slice", logits, g.constant([0]), g.constant([tensors.token_count]), g.constant([1]))
    g.output("logits", logits, np.float32, ["rows", tensors.token_count])
    if edits:
        _add_readings(net, levels)
    return g.model()


def _given_lengths(g: Builder) -> Lengths:
    return Lengths(g.input("last_position", np.int32, ["rows"]), g.input("total_length", np.int32, [1]))


def _cpu_steering(net: ModelGraph, ids: str, edits: bool) -> list[Steer]:
    """A vector that is added at the last position, and then any `edits`."""
    g, shape = net.graph, net.tensors.shape
    vectors = g.input("steering_vec", np.float32, ["rows", shape.layers, shape.hidden_size])
    scale = g.reshape(g.input("steering_scale", np.float32, ["rows"]), -1, 1, 1)
    scaled = g.cast(g.op("Mul", vectors, scale), net.dtype)
    earlier = g.op("Sub", _size(g, ids, 1), g.constant([1]))
    padding = g.op("Concat", earlier, g.constant([0]), axis=0)

    def steer(layer: int, h: Residual) -> str:
        vector = g.op("Gather", scaled, g.constant([layer]), axis=1)
        return g.op("Add", h.update, g.op("Pad", vector, padding, "", g.constant([1])))

    return [steer, EditTable(net, "positions").in_a_loop] if edits else [steer]


def _add_choice(net: ModelGraph, logits: str, previous: str, penalises: str) -> None:
    """`penalises` is a constant by the time a session is made, so a penalty that is off costs no dispatch."""
    g = net.graph
    shape: list[int | str] = ["rows", net.tensors.padded_token_count]
    penalty, before = g.input("penalty", np.float32, [1]), g.input("penalties", np.float32, shape)
    after = g.when(penalises, lambda: net.mark_repeat(before, previous, penalty), before, np.float32)
    g.output("next_penalties", after, np.float32, shape)
    scores = g.when(penalises, lambda: net.penalise(logits, "next_penalties"), logits, np.float32)
    g.output("chosen", net.choose(scores, g.input("offsets", np.float32, shape)), np.int32, ["rows", 1])


def _add_readings(net: ModelGraph, levels: list[str]) -> None:
    g, hidden = net.graph, net.tensors.shape.hidden_size
    by_layer = g.op("Concat", *(g.unsqueeze(level, 2) for level in levels[1:]), axis=2)
    read = g.cast(g.op("Gather", by_layer, g.input("read_layers", np.int32, ["readers"]), axis=2), np.float32)
    products = g.op("Mul", read, g.input("read_vec", np.float32, ["readers", hidden]))
    readings = g.op("ReduceSum", products, g.constant([3]), keepdims=0)
    g.output("readings", readings, np.float32, ["rows", "positions", "readers"])


def _scores(net: ModelGraph, logits: str) -> str:
    """A lens's gain and offset have one column, or one for each token."""
    g = net.graph
    shape: list[int | str] = [net.tensors.shape.layers + 1, "columns"]
    gain, offset = (g.input(name, np.float32, shape) for name in ("gain", "offset"))
    return g.op("Add", g.op("Mul", logits, gain), offset)


def _add_lens(net: ModelGraph, softmax: Distribution) -> None:
    ids, scores, probs = net.top_tokens(softmax)
    shape: list[int | str] = ["rows", net.tensors.shape.layers + 1, TOP]
    net.graph.output("lens_ids", ids, np.int32, shape)
    net.graph.output("lens_probs", probs, np.float32, shape)
    net.graph.output("lens_scores", scores, np.float32, shape)


def _last(g: Builder, value: str) -> str:
    """The last position, with its axis kept."""
    return g.op("Gather", value, g.constant([-1]), axis=1)


def _size(g: Builder, value: str, axis: int) -> str:
    return g.op("Shape", value, start=axis, end=axis + 1)
