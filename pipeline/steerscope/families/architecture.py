"""A decoder in the terms that all families share: its sizes, its operations, and its tensors' names.

A name is a module's, as `named_modules` gives it. Its tensors are NAME.weight and NAME.bias.
"""

from dataclasses import dataclass

from steerscope.families.rope import Rope


@dataclass(frozen=True)
class Linear:
    """A linear layer, whose weight is [outputs, inputs]."""

    name: str
    bias: bool = False


@dataclass(frozen=True)
class Block:
    """Causal attention with RoPE, then a SwiGLU MLP. Each reads an RMSNorm of the residual and adds to it."""

    attention_norm: str
    query: Linear
    key: Linear
    value: Linear
    output: Linear
    mlp_norm: str
    gate: Linear
    up: Linear
    down: Linear
    qk_norms: tuple[str, str] | None = None
    """RMSNorms of each head's query and key, before RoPE."""


@dataclass(frozen=True)
class Architecture:
    """What a family makes of a config.json, for the quantiser, the exporter and the reference."""

    vocabulary_size: int
    hidden_size: int
    intermediate_size: int
    heads: int
    kv_heads: int
    head_size: int
    context_length: int
    epsilon: float
    """Of every norm."""
    rope: Rope
    embedding: str
    blocks: tuple[Block, ...]
    final_norm: str
    head: str
    """The embedding's name, if the two are tied."""

    @property
    def layers(self) -> int:
        """The number of blocks."""
        return len(self.blocks)

    @property
    def tied(self) -> bool:
        """Whether the head is the embedding."""
        return self.head == self.embedding

    def tensor_shapes(self) -> dict[str, tuple[int, ...]]:
        """Every tensor that a checkpoint must have, by its full name."""
        hidden, inner = self.hidden_size, self.intermediate_size
        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        norms = {self.final_norm: hidden}
        linears = {Linear(name): (self.vocabulary_size, hidden) for name in (self.embedding, self.head)}
        for block in self.blocks:
            norms |= {block.attention_norm: hidden, block.mlp_norm: hidden}
            norms |= dict.fromkeys(block.qk_norms or (), self.head_size)
            linears |= {
                block.query: (queries, hidden),
                block.key: (keys, hidden),
                block.value: (keys, hidden),
                block.output: (hidden, queries),
                block.gate: (inner, hidden),
                block.up: (inner, hidden),
                block.down: (hidden, inner),
            }
        return {
            **{f"{name}.weight": (size,) for name, size in norms.items()},
            **{f"{linear.name}.weight": shape for linear, shape in linears.items()},
            **{f"{linear.name}.bias": shape[:1] for linear, shape in linears.items() if linear.bias},
        }
