"""Qwen2 and Qwen2.5."""

from steerscope.families.architecture import Architecture, Block
from steerscope.families.family import UnsupportedModel
from steerscope.families.fields import Count
from steerscope.families.llama import LlamaLike, llama_block


class Qwen2(LlamaLike):
    """Llama with biases on queries, keys and values."""

    model_type = "qwen2"

    num_key_value_heads: Count | None = 32
    max_position_embeddings: Count = 32768
    use_sliding_window: bool = False

    def block(self, name: str) -> Block:
        return llama_block(name, qkv_bias=True, output_bias=False, mlp_bias=False)

    def architecture(self) -> Architecture:
        if self.use_sliding_window:
            raise UnsupportedModel("it uses sliding-window attention")
        return super().architecture()
