"""Writes a checkpoint of Qwen2.5-0.5B-Instruct's exact shape, with generated weights and tokens.

Its replies are noise, but its size, memory and speed are the real model's.

    python -m bench.generated_model DIR
"""

import argparse
from pathlib import Path

from tests.support import tiny

TOKEN_COUNT = 151_665
CONFIG = {
    "architectures": ["Qwen2ForCausalLM"],
    "model_type": "qwen2",
    "dtype": "bfloat16",
    "vocab_size": 151_936,
    "hidden_size": 896,
    "intermediate_size": 4864,
    "num_hidden_layers": 24,
    "num_attention_heads": 14,
    "num_key_value_heads": 2,
    "hidden_act": "silu",
    "max_position_embeddings": 32_768,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1_000_000.0,
    "tie_word_embeddings": True,
    "bos_token_id": 0,
    "eos_token_id": [2, 0],
}


def write_generated_model(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tiny.write_tokenizer(folder, tiny.full_size_tokenizer(TOKEN_COUNT), tiny.CHAT_TEMPLATE)
    tiny.write_weights(folder, CONFIG, tiny.generate_weights(CONFIG))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write_generated_model(parser.parse_args().folder)
