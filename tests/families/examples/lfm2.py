"""LFM2 with attention in every block: its fields and its tensors have names of their own."""

from steerscope.families import Architecture, Block, Family, Linear
from steerscope.families.fields import Count, LayerCount, NonNegative
from steerscope.families.rope import RopeFields


class Lfm2(Family, RopeFields):
    model_type = "lfm2"

    vocab_size: Count
    hidden_size: Count
    intermediate_size: Count
    num_hidden_layers: LayerCount
    num_attention_heads: Count
    num_key_value_heads: Count
    norm_eps: NonNegative
    tie_word_embeddings: bool

    def architecture(self):
        return Architecture(
            vocabulary_size=self.vocab_size,
            hidden_size=self.hidden_size,
            intermediate_size=self.intermediate_size,
            heads=self.num_attention_heads,
            kv_heads=self.num_key_value_heads,
            head_size=self.hidden_size // self.num_attention_heads,
            context_length=self.max_position_embeddings,
            epsilon=self.norm_eps,
            rope=self.rope(),
            embedding="model.embed_tokens",
            blocks=tuple(block(f"model.layers.{layer}") for layer in range(self.num_hidden_layers)),
            final_norm="model.embedding_norm",
            head="model.embed_tokens" if self.tie_word_embeddings else "lm_head",
        )


def block(name):
    return Block(
        attention_norm=f"{name}.operator_norm",
        query=Linear(f"{name}.self_attn.q_proj"),
        key=Linear(f"{name}.self_attn.k_proj"),
        value=Linear(f"{name}.self_attn.v_proj"),
        qk_norms=(f"{name}.self_attn.q_layernorm", f"{name}.self_attn.k_layernorm"),
        output=Linear(f"{name}.self_attn.out_proj"),
        mlp_norm=f"{name}.ffn_norm",
        gate=Linear(f"{name}.feed_forward.w1"),
        up=Linear(f"{name}.feed_forward.w3"),
        down=Linear(f"{name}.feed_forward.w2"),
    )
