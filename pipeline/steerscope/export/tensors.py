"""A checkpoint's tensors as the graphs name and arrange them."""

from dataclasses import dataclass

import numpy as np

from steerscope.export.architecture import Architecture
from steerscope.quantise import QuantisedWeights
from steerscope.reference import rotary_tables

# The lens searches the vocabulary in groups of this size, so it is padded to a multiple.
# Ten groups stay under 1,024 values: WebGPU's TopK takes twice as long for more.
GROUP = 96
# These two are multiplied in float32 at either precision: in float16, close logits tie.
VOCABULARY_MATRICES = ("embedding", "head")

_BLOCK_MATRICES = {
    "qkv": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "out": ("self_attn.o_proj",),
    "gate": ("mlp.gate_proj",),
    "up": ("mlp.up_proj",),
    "down": ("mlp.down_proj",),
}
_BLOCK_NORMS = {
    "attention_norm": "input_layernorm",
    "mlp_norm": "post_attention_layernorm",
    "q_norm": "self_attn.q_norm",
    "k_norm": "self_attn.k_norm",
}


@dataclass(frozen=True)
class Tensors:
    shape: Architecture
    token_count: int
    shared: dict[str, np.ndarray]
    """MATRIX.values, .scales and .zero_points: one copy serves every graph."""
    small: dict[str, np.ndarray]
    """Norms, biases and rotary tables, which each graph holds itself."""

    @property
    def head(self) -> str:
        return "head" if "head.values" in self.shared else "embedding"

    @property
    def padded_token_count(self) -> int:
        return len(self.shared["embedding.values"])


def arrange(weights: QuantisedWeights, context_length: int) -> Tensors:
    shape = Architecture.of(weights.config)
    cos, sin = rotary_tables(weights.config, context_length)
    small = {"cos": cos, "sin": sin, "final_norm": weights.floats["model.norm.weight"]}
    shared: dict[str, np.ndarray] = {}

    for name, source in zip(VOCABULARY_MATRICES, ("model.embed_tokens", "lm_head"), strict=True):
        if f"{source}.weight" in weights.packed:
            for part, array in _stacked(weights, [source]).items():
                padding = [(0, -weights.token_count % GROUP)] + [(0, 0)] * (array.ndim - 1)
                shared[f"{name}.{part}"] = np.pad(array[: weights.token_count], padding)

    for layer in range(shape.layers):
        block = f"model.layers.{layer}"
        for name, members in _BLOCK_MATRICES.items():
            sources = [f"{block}.{member}" for member in members]
            shared |= {f"{layer}.{name}.{part}": array for part, array in _stacked(weights, sources).items()}
            if f"{sources[0]}.bias" in weights.floats:
                biases = [weights.floats[f"{source}.bias"] for source in sources]
                small[f"{layer}.{name}.bias"] = np.concatenate(biases)
        for name, source in _BLOCK_NORMS.items():
            if f"{block}.{source}.weight" in weights.floats:
                small[f"{layer}.{name}"] = weights.floats[f"{block}.{source}.weight"]
    return Tensors(shape, weights.token_count, shared, small)


def always_float32(tensor_name: str) -> bool:
    return tensor_name.split(".")[0] in VOCABULARY_MATRICES


def _stacked(weights: QuantisedWeights, sources: list[str]) -> dict[str, np.ndarray]:
    """Matrices that read the same input, as one."""
    members = [weights.packed[f"{source}.weight"] for source in sources]
    parts = ["values", "scales"] + (["zero_points"] if members[0].zero_points is not None else [])
    return {part: np.concatenate([getattr(member, part) for member in members]) for part in parts}
