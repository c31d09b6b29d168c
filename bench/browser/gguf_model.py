"""A Llama or Qwen2 checkpoint with a byte-level tokenizer, as a GGUF file in Q4_0.

Q4_0 has the size of Steerscope's weights (blocks of 32, the embedding included) and is the simplest 4-bit
format for llama.cpp to multiply by.
"""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer

ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "qwen2": gguf.MODEL_ARCH.QWEN2}
PRE_TOKENIZERS = {"llama": "smollm", "qwen2": "qwen2"}
Q4_0 = gguf.GGMLQuantizationType.Q4_0


def write_gguf(checkpoint: Path, out: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
    kind = config["model_type"]
    if kind not in ARCHITECTURES:
        raise SystemExit(f"Only Llama and Qwen2 are converted here, not {kind}. Give a file with --gguf.")
    writer = gguf.GGUFWriter(out, kind)
    _add_shape(writer, config)
    _add_tokenizer(writer, config, Tokenizer.from_file(str(checkpoint / "tokenizer.json")))
    _add_tensors(writer, config, checkpoint)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: Tokenizer) -> None:
    added = tokenizer.get_added_tokens_decoder()

    def describe(index: int) -> tuple[str, gguf.TokenType]:
        token = tokenizer.id_to_token(index)
        if index in added:
            return added[index].content, gguf.TokenType.CONTROL
        # wllama throws when a reply is not valid UTF-8, as one from generated weights may not be.
        if token is None or "\ufffd" in tokenizer.decode([index]):
            return token or f"[PAD{index}]", gguf.TokenType.UNUSED
        return token, gguf.TokenType.NORMAL

    rows = [describe(index) for index in range(config["vocab_size"])]
    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(PRE_TOKENIZERS[config["model_type"]])
    writer.add_token_list([token for token, _ in rows])
    writer.add_token_types([kind for _, kind in rows])
    writer.add_token_merges([" ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(int(np.ravel(config["eos_token_id"])[0]))
    writer.add_add_bos_token(False)


def _add_tensors(writer: gguf.GGUFWriter, config: dict[str, Any], checkpoint: Path) -> None:
    names = gguf.get_tensor_name_map(ARCHITECTURES[config["model_type"]], config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for shard in sorted(checkpoint.glob("*.safetensors")):
        with safe_open(shard, "pt") as tensors:
            for name in tensors.keys():  # noqa: SIM118
                tensor = tensors.get_tensor(name).float().numpy()
                module = name.split(".")[-2]
                if config["model_type"] == "llama" and module in heads:
                    tensor = _interleave_halves(tensor, heads[module])
                target = names.get_name(name, try_suffixes=(".weight", ".bias"))
                if target is None:
                    raise SystemExit(f"llama.cpp has no place for the tensor {name}.")
                if tensor.ndim == 1:
                    writer.add_tensor(target, tensor)
                else:
                    writer.add_tensor(target, gguf.quantize(tensor, Q4_0), raw_dtype=Q4_0)


def _interleave_halves(tensor: np.ndarray, heads: int) -> np.ndarray:
    """llama.cpp's Llama rotates neighbouring channels, where transformers pairs a head's two halves."""
    return tensor.reshape(heads, 2, -1, *tensor.shape[1:]).swapaxes(1, 2).reshape(tensor.shape)
