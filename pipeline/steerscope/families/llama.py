"""Llama, which SmolLM2 is too, and the layout that other families take from it."""

from abc import abstractmethod

from steerscope.families.architecture import Architecture, Block, Linear
from steerscope.families.family import Family, UnsupportedModel
from steerscope.families.fields import Count, LayerCount, NonNegative
from steerscope.families.rope import RopeFields


class LlamaLike(Family, RopeFields):
    """A family with Llama's field names. It has only to say what a block holds."""

    vocab_size: Count
    hidden_size: Count
    intermediate_size: Count
    num_hidden_layers: LayerCount
    num_attention_heads: Count
    num_key_value_heads: Count | None = None
    head_dim: Count | None = None
    hidden_act: str = "silu"
    rms_norm_eps: NonNegative = 1e-6
    tie_word_embeddings: bool = False

    @abstractmethod
    def block(self, name: str) -> Block:
        """The block whose module is `name`, such as "model.layers.0"."""

    def architecture(self) -> Architecture:
        if self.hidden_act not in ("silu", "swish"):
            raise UnsupportedModel(f"its activation is {self.hidden_act!r}, not 'silu'")
        return Architecture(
            vocabulary_size=self.vocab_size,
            hidden_size=self.hidden_size,
            intermediate_size=self.intermediate_size,
            heads=self.num_attention_heads,
            kv_heads=self.num_key_value_heads or self.num_attention_heads,
            head_size=self.head_dim or self.hidden_size // self.num_attention_heads,
            context_length=self.max_position_embeddings,
            epsilon=self.rms_norm_eps,
            rope=self.rope(),
            embedding="model.embed_tokens",
            blocks=tuple(self.block(f"model.layers.{layer}") for layer in range(self.num_hidden_layers)),
            final_norm="model.norm",
            head="model.embed_tokens" if self.tie_word_embeddings else "lm_head",
        )


def llama_block(name: str, qkv_bias: bool, output_bias: bool, mlp_bias: bool) -> Block:
    """A block with Llama's tensor names under the module `name`, and with the biases that are asked for."""
    return Block(
        attention_norm=f"{name}.input_layernorm",
        query=Linear(f"{name}.self_attn.q_proj", qkv_bias),
        key=Linear(f"{name}.self_attn.k_proj", qkv_bias),
        value=Linear(f"{name}.self_attn.v_proj", qkv_bias),
        output=Linear(f"{name}.self_attn.o_proj", output_bias),
        mlp_norm=f"{name}.post_attention_layernorm",
        gate=Linear(f"{name}.mlp.gate_proj", mlp_bias),
        up=Linear(f"{name}.mlp.up_proj", mlp_bias),
        down=Linear(f"{name}.mlp.down_proj", mlp_bias),
    )


class Llama(LlamaLike):
    """No biases, unless config.json asks for them."""

    model_type = "llama"

    attention_bias: bool = False
    mlp_bias: bool = False

    def block(self, name: str) -> Block:
        bias = self.attention_bias
        return llama_block(name, qkv_bias=bias, output_bias=bias, mlp_bias=self.mlp_bias)
