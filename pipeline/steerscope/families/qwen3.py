"""Qwen3's dense models."""

from dataclasses import replace

from steerscope.families.architecture import Block
from steerscope.families.fields import Count
from steerscope.families.llama import llama_block
from steerscope.families.qwen2 import Qwen2


class Qwen3(Qwen2):
    """Qwen2 with norms on each head's query and key, and without biases unless config.json asks for them."""

    model_type = "qwen3"

    head_dim: Count = 128
    attention_bias: bool = False

    def block(self, name: str) -> Block:
        bias = self.attention_bias
        block = llama_block(name, qkv_bias=bias, output_bias=bias, mlp_bias=False)
        return replace(block, qk_norms=(f"{name}.self_attn.q_norm", f"{name}.self_attn.k_norm"))
