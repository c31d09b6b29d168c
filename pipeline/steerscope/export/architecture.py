"""Which checkpoints can become a browser graph, told from config.json alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from steerscope.errors import SteerscopeError
from steerscope.model.config import LLAMA_LIKE_TYPES
from steerscope.quantise.packed import BLOCK
from steerscope.reference import ROPE_SCALINGS, head_size, rope_parameters

# At 4 bits this is 1.2 GB, which still fits WebAssembly's memory beside the cache.
MAX_PARAMETERS = 2_100_000_000
ADVICE = (
    "A site needs a Llama, Qwen2 or Qwen3 model of at most 2.1 billion parameters, such as "
    "HuggingFaceTB/SmolLM2-360M-Instruct. The Python library and the server take any decoder."
)


@dataclass(frozen=True)
class Architecture:
    layers: int
    hidden_size: int
    intermediate_size: int
    heads: int
    kv_heads: int
    head_size: int
    epsilon: float

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Architecture":
        return cls(
            layers=config["num_hidden_layers"],
            hidden_size=config["hidden_size"],
            intermediate_size=config["intermediate_size"],
            heads=config["num_attention_heads"],
            kv_heads=config.get("num_key_value_heads") or config["num_attention_heads"],
            head_size=head_size(config),
            epsilon=config.get("rms_norm_eps", 1e-6),
        )


def check_exportable(config: Mapping[str, Any]) -> None:
    if reason := _obstacle(config):
        raise SteerscopeError(f"This model cannot run in a browser: {reason}. {ADVICE}")


def _obstacle(config: Mapping[str, Any]) -> str | None:
    if config.get("model_type") not in LLAMA_LIKE_TYPES:
        return f"its architecture is {config.get('model_type')!r}"
    if config.get("quantization_config"):
        return "it is quantised already, and the original weights are needed"
    if config.get("hidden_act", "silu") not in ("silu", "swish"):
        return f"its activation is {config['hidden_act']!r}, not 'silu'"
    if config.get("use_sliding_window"):
        return "it uses sliding-window attention"
    if (scaling := rope_parameters(config)["rope_type"]) not in ROPE_SCALINGS:
        return f"its RoPE scaling is {scaling!r}, not one of {', '.join(ROPE_SCALINGS)}"
    try:
        shape = Architecture.of(config)
        parameters = _parameters(shape, config["vocab_size"], config.get("tie_word_embeddings", False))
    except KeyError as missing:
        return f"its config.json has no {missing}"
    widths = (shape.hidden_size, shape.intermediate_size, shape.heads * shape.head_size)
    if any(width % BLOCK for width in widths) or shape.head_size % 16:
        return (
            f"its widths {widths} must be multiples of {BLOCK}, "
            f"and its head size ({shape.head_size}) a multiple of 16"
        )
    if parameters > MAX_PARAMETERS:
        return f"it is too large, with {parameters / 1e9:.1f} billion parameters"
    return None


def _parameters(shape: Architecture, vocabulary: int, tied: bool) -> int:
    block_rows = 2 * (shape.heads + shape.kv_heads) * shape.head_size + 3 * shape.intermediate_size
    return shape.hidden_size * (shape.layers * block_rows + vocabulary * (1 if tied else 2))
