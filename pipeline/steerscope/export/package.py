"""Writes graphs and weights out: as a site's assets, or as one ONNX file."""

import gzip
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

import numpy as np
import onnx

from steerscope.export import graphs
from steerscope.export.assets import Asset, write_asset
from steerscope.export.edits import EDITS_PER_LAYER
from steerscope.export.known_answer import check_graph, known_answer
from steerscope.export.layers import Precision, Target
from steerscope.export.schema import (
    CpuEditingGraphs,
    CpuGraphs,
    EditingGraphs,
    GpuEditingGraphs,
    GpuGraphs,
    GraphAssets,
    Network,
    StoredTensor,
    StoredType,
    TensorSet,
    TranslatorAssets,
)
from steerscope.export.tensors import Tensors, always_float32, arrange
from steerscope.export.translator import translator_arrays, translator_graph
from steerscope.methods.lenses.fitted import FittedLens
from steerscope.methods.means import default_layer
from steerscope.quantise import QuantisedWeights

# Tensors start on this boundary, so that a chunk never ends inside a word that the GPU is to be sent.
ALIGNMENT = 16
STANDALONE_CONTEXT = 8192


def export_network(
    weights: QuantisedWeights, root: Path, context_length: int, float16_safe: bool, sample_ids: Sequence[int]
) -> Network:
    """`sample_ids` is some 70 tokens of ordinary text, on which the graph is checked."""
    tensors = arrange(weights, context_length)
    answer = known_answer(weights, sample_ids)
    check_graph(tensors, answer)
    shape = tensors.shape
    return Network(
        layers=shape.layers,
        hidden_size=shape.hidden_size,
        heads=shape.heads,
        kv_heads=shape.kv_heads,
        head_size=shape.head_size,
        token_count=tensors.token_count,
        padded_token_count=tensors.padded_token_count,
        context_length=context_length,
        default_layer=default_layer(shape.layers),
        edits_per_layer=EDITS_PER_LAYER,
        float16_safe=float16_safe,
        weights=_write_tensors(tensors.shared, root),
        graphs=_write_graphs(tensors, root),
        known_answer=answer,
    )


def export_translator(lens: FittedLens, weights: QuantisedWeights, root: Path) -> TranslatorAssets:
    """Writes a fitted `lens`, for a model with these `weights`, under the site's folder `root`."""
    return TranslatorAssets(
        graph=_write_graph(translator_graph(lens), root),
        weights=_write_tensors(translator_arrays(lens, weights), root, gzipped=True),
    )


def export_onnx(
    weights: QuantisedWeights, folder: Path, precision: Precision = "float32", edits: bool = False
) -> Path:
    """Writes `weights` as `folder`/model.onnx, whose activations have this `precision`, and gives its path.

    With `edits` the graph has further inputs, for the edit primitive and for directions to read.
    """
    context_length = min(weights.architecture.context_length, STANDALONE_CONTEXT)
    partial = folder / "model.onnx.partial"
    partial.write_bytes(
        graphs.standalone(arrange(weights, context_length), precision, edits).SerializeToString()
    )
    return partial.replace(folder / "model.onnx")


def _write_tensors(arrays: Mapping[str, np.ndarray], root: Path, gzipped: bool = False) -> TensorSet:
    content, listed = bytearray(), []
    for name, array in arrays.items():
        listed.append(
            StoredTensor(
                name=name,
                dtype=cast(StoredType, array.dtype.name),
                always_float32=always_float32(name),
                shape=list(array.shape),
                offset=len(content),
                size=array.nbytes,
            )
        )
        content += array.tobytes() + bytes(-array.nbytes % ALIGNMENT)
    stored = gzip.compress(content, compresslevel=6, mtime=0) if gzipped else content
    return TensorSet(asset=write_asset(stored, root), tensors=listed)


def _write_graphs(tensors: Tensors, root: Path) -> GraphAssets:
    # These are float32 at either precision.
    lens = _write_graph(graphs.gpu_lens(tensors), root)
    fitted_lens = _write_graph(graphs.gpu_lens(tensors, fitted=True), root)
    readout = _write_graph(graphs.readout(tensors, Target("float32", "inputs")), root)

    def on_gpu(precision: Precision) -> GpuGraphs:
        return GpuGraphs(
            prefill=_write_graph(graphs.gpu_prefill(tensors, precision), root),
            step=_write_graph(graphs.gpu_step(tensors, precision), root),
            single_row_step=_write_graph(graphs.gpu_step(tensors, precision, single_row=True), root),
            lens=lens,
            fitted_lens=fitted_lens,
            readout=readout,
        )

    def editing_on_gpu(precision: Precision) -> GpuEditingGraphs:
        return GpuEditingGraphs(
            prefill=_write_graph(graphs.gpu_prefill(tensors, precision, edits=True), root),
            step=_write_graph(graphs.gpu_step(tensors, precision, edits=True), root),
        )

    on_cpu = CpuGraphs(
        step=_write_graph(graphs.cpu_step(tensors, unpacked=False), root),
        unpacked_step=_write_graph(graphs.cpu_step(tensors, unpacked=True), root),
        readout=_write_graph(graphs.readout(tensors, Target("float32", "external")), root),
    )
    editing = EditingGraphs(
        float16=editing_on_gpu("float16"),
        float32=editing_on_gpu("float32"),
        cpu=CpuEditingGraphs(
            step=_write_graph(graphs.cpu_step(tensors, unpacked=False, edits=True), root),
            unpacked_step=_write_graph(graphs.cpu_step(tensors, unpacked=True, edits=True), root),
        ),
    )
    return GraphAssets(float16=on_gpu("float16"), float32=on_gpu("float32"), cpu=on_cpu, editing=editing)


def _write_graph(model: onnx.ModelProto, root: Path) -> Asset:
    return write_asset(model.SerializeToString(), root)
