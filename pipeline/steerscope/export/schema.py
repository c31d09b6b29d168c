"""The manifest's description of the exported network."""

from typing import Literal

from steerscope.export.assets import Asset, Schema

StoredType = Literal["uint8", "int8", "float16", "float32"]


class StoredTensor(Schema):
    """One tensor's place among the weights. `offset` and `size` are in bytes."""

    name: str
    dtype: StoredType
    always_float32: bool
    """Whether float16 values are widened for the float16 graphs too."""
    shape: list[int]
    offset: int
    size: int


class TensorSet(Schema):
    """Tensors laid end to end in one asset."""

    asset: Asset
    tensors: list[StoredTensor]


class TranslatorAssets(Schema):
    """A fitted lens."""

    graph: Asset
    """Rewrites residuals on their way to the readout."""
    weights: TensorSet
    """Gzipped as a whole. A tensor NAME.scale multiplies NAME, with broadcasting."""


class GpuGraphs(Schema):
    """What WebGPU loads, at one precision."""

    prefill: Asset
    step: Asset
    single_row_step: Asset
    lens: Asset
    fitted_lens: Asset
    readout: Asset


class CpuGraphs(Schema):
    """What the CPU back end loads. It runs one of the two steps."""

    step: Asset
    unpacked_step: Asset
    readout: Asset


class GpuEditingGraphs(Schema):
    """WebGPU's prefill and step with an edit table, at one precision."""

    prefill: Asset
    step: Asset


class CpuEditingGraphs(Schema):
    """The CPU's steps with an edit table."""

    step: Asset
    unpacked_step: Asset


class EditingGraphs(Schema):
    """They take an edit table too. A visitor who only adds vectors never downloads them."""

    float16: GpuEditingGraphs
    float32: GpuEditingGraphs
    cpu: CpuEditingGraphs


class GraphAssets(Schema):
    """Every graph of a site, by the way of running that uses it."""

    float16: GpuGraphs
    float32: GpuGraphs
    cpu: CpuGraphs
    editing: EditingGraphs


class KnownAnswer(Schema):
    """A short steered run by the numpy reference, which a GPU must reproduce before it is trusted."""

    prompt_ids: list[int]
    forced_ids: list[int]
    steering_vector: list[float]
    """Added at the default layer."""
    lens_ids: list[list[int]]
    """For each step, flat [levels, 10]."""
    lens_probs: list[list[float]]


class Network(Schema):
    """The exported model: its sizes, weights and graphs."""

    layers: int
    hidden_size: int
    kv_heads: int
    heads: int
    head_size: int
    token_count: int
    padded_token_count: int
    context_length: int
    default_layer: int
    """Where a slider that is made in the browser steers."""
    edits_per_layer: int
    """How many edits one row may have at one layer, beside its added vector."""
    float16_safe: bool
    weights: TensorSet
    graphs: GraphAssets
    known_answer: KnownAnswer
