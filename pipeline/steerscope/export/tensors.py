"""A checkpoint's tensors as the graphs name and arrange them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steerscope.families import Architecture, Block, Linear
from steerscope.quantise import QuantisedWeights
from steerscope.reference import rotary_tables

# The lens searches the vocabulary in groups of this size, so it is padded to a multiple.
# Ten groups stay under 1,024 values: WebGPU's TopK takes twice as long for more.
GROUP = 96
# These two are multiplied in float32 at either precision: in float16, close logits tie.
VOCABULARY_MATRICES = ("embedding", "head")


@dataclass(frozen=True)
class Tensors:
    """Block K has the matrices K.qkv, K.out, K.gate, K.up and K.down, whatever its family calls them."""

    shape: Architecture
    token_count: int
    shared: dict[str, np.ndarray]
    """MATRIX.values, .scales and .zero_points: one copy serves every graph."""
    small: dict[str, np.ndarray]
    """Norms and RoPE's tables, which each graph holds itself."""
    biases: dict[str, np.ndarray]
    """By matrix, for those that the family gives one. Each graph holds these too."""

    @property
    def head(self) -> str:
        """The name of the matrix that gives the logits."""
        return "embedding" if self.shape.tied else "head"

    @property
    def padded_token_count(self) -> int:
        """The rows of the embedding and the head: a multiple of `GROUP`."""
        return len(self.shared["embedding.values"])


def arrange(weights: QuantisedWeights, context_length: int) -> Tensors:
    """`weights` under the graphs' names, with RoPE's tables for `context_length` positions."""
    model = weights.architecture
    cos, sin = rotary_tables(model, context_length)
    norms = {"final_norm": model.final_norm}
    shared, biases = {}, {}

    tables = {"embedding": model.embedding} | ({} if model.tied else {"head": model.head})
    for name, source in tables.items():
        for part, array in _stacked(weights, [Linear(source)]).items():
            padding = [(0, -weights.token_count % GROUP)] + [(0, 0)] * (array.ndim - 1)
            shared[f"{name}.{part}"] = np.pad(array[: weights.token_count], padding)

    for k, block in enumerate(model.blocks):
        for name, members in _matrices(block).items():
            shared |= {f"{k}.{name}.{part}": array for part, array in _stacked(weights, members).items()}
            if any(member.bias for member in members):
                biases[f"{k}.{name}"] = np.concatenate([_bias(weights, member) for member in members])
        norms |= {f"{k}.attention_norm": block.attention_norm, f"{k}.mlp_norm": block.mlp_norm}
        if block.qk_norms:
            norms[f"{k}.q_norm"], norms[f"{k}.k_norm"] = block.qk_norms

    small = {"cos": cos, "sin": sin} | {name: weights.floats[f"{norms[name]}.weight"] for name in norms}
    return Tensors(model, weights.token_count, shared, small, biases)


def always_float32(tensor_name: str) -> bool:
    """Whether this entry of `Tensors.shared` is multiplied in float32 by the float16 graphs too."""
    return tensor_name.split(".")[0] in VOCABULARY_MATRICES


def _matrices(block: Block) -> dict[str, list[Linear]]:
    qkv = [block.query, block.key, block.value]
    return {"qkv": qkv, "out": [block.output], "gate": [block.gate], "up": [block.up], "down": [block.down]}


def _stacked(weights: QuantisedWeights, linears: Sequence[Linear]) -> dict[str, np.ndarray]:
    """Matrices that read the same input, as one."""
    members = [weights.packed[f"{linear.name}.weight"] for linear in linears]
    parts = ["values", "scales"] + (["zero_points"] if members[0].zero_points is not None else [])
    return {part: np.concatenate([getattr(member, part) for member in members]) for part in parts}


def _bias(weights: QuantisedWeights, linear: Linear) -> np.ndarray:
    if linear.bias:
        return weights.floats[f"{linear.name}.bias"]
    return np.zeros(weights.packed[f"{linear.name}.weight"].shape[0], np.float32)
