"""Seed-OSS: Llama's names, with a field of its own for the bias on attention's output."""

from steerscope.families.fields import Count
from steerscope.families.llama import LlamaLike, llama_block


class SeedOss(LlamaLike):
    model_type = "seed_oss"

    head_dim: Count | None = 128
    attention_bias: bool = True
    attention_out_bias: bool = False
    mlp_bias: bool = False

    def block(self, name):
        return llama_block(name, self.attention_bias, self.attention_out_bias, self.mlp_bias)
