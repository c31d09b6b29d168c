"""Seeded checkpoints with generated weights, saved as transformers saves real ones."""

import json
from itertools import islice, product
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
TOKEN_COUNT = 1400

COMMON = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "hidden_act": "silu",
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "tie_word_embeddings": True,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
KINDS = {
    "llama": {"architectures": ["LlamaForCausalLM"]},
    "qwen2": {
        "architectures": ["Qwen2ForCausalLM"],
        "tie_word_embeddings": False,
        "vocab_size": TOKEN_COUNT + 40,
        "rms_norm_eps": 1e-6,
    },
    "qwen3": {"architectures": ["Qwen3ForCausalLM"], "head_dim": 64, "rms_norm_eps": 1e-6},
}


def make_tiny(
    folder,
    kind="llama",
    *,
    seed=0,
    chat_template=CHAT_TEMPLATE,
    added_tokens=(),
    adds_start_token=False,
    token_count=None,
    shards=1,
    dtype="float32",
    edit=None,
    **config,
):
    """Llama is tied; Qwen2 is untied, with more embedding rows than tokens; Qwen3 has wide heads.

    Further keywords go into config.json. `edit(tensors)` may change the weights before they are saved.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = full_size_tokenizer(token_count) if token_count else train_tokenizer(adds_start_token)
    tokenizer.add_tokens(list(added_tokens))
    write_tokenizer(folder, tokenizer, chat_template)
    defaults = {"model_type": kind, "vocab_size": tokenizer.get_vocab_size(), "dtype": dtype}
    config = defaults | COMMON | KINDS[kind] | config
    tensors = generate_weights(config, seed)
    if edit:
        edit(tensors)
    write_weights(folder, config, tensors, shards)
    return folder


def make_adapter(folder, base, seed=0, rank=4):
    """A LoRA adapter for the checkpoint in `base`, strong enough to change its replies."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    targets = ["q_proj", "down_proj"]
    tensors = {}
    for name, shape in tensor_shapes(json.loads((Path(base) / "config.json").read_text())).items():
        module, _, part = name.rpartition(".")
        if part == "weight" and module.endswith(tuple(targets)):
            prefix = f"base_model.model.{module}"
            tensors[f"{prefix}.lora_A.weight"] = _normal(rng, (rank, shape[1]), shape[1] ** -0.5)
            tensors[f"{prefix}.lora_B.weight"] = _normal(rng, (shape[0], rank), 0.2)
    save_file(tensors, folder / "adapter_model.safetensors", {"format": "pt"})
    config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": str(base)}
    config |= {"r": rank, "lora_alpha": 2 * rank, "target_modules": targets}
    _write_json(folder / "adapter_config.json", config)
    return folder


def train_tokenizer(adds_start_token=False, size=TOKEN_COUNT):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=SPECIAL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([text[:3000] for text in topics.values()], trainer)
    if adds_start_token:
        tokenizer.post_processor = processors.TemplateProcessing(
            single="<|im_start|> $A", special_tokens=[("<|im_start|>", 1)]
        )
    return tokenizer


def full_size_tokenizer(count):
    """A small trained vocabulary, filled up by merging pairs of its tokens."""
    definition = json.loads(train_tokenizer(size=4000).to_str())
    vocabulary, merges = definition["model"]["vocab"], definition["model"]["merges"]
    starts = [token for token in vocabulary if token.startswith("Ġ") and token[1:].isalpha()]
    endings = [token for token in vocabulary if token.isascii() and token.isalpha()]
    unseen = (pair for pair in product(starts, endings) if "".join(pair) not in vocabulary)
    for pair in islice(unseen, count - len(vocabulary)):
        vocabulary["".join(pair)] = len(vocabulary)
        merges.append(pair)
    return Tokenizer.from_str(json.dumps(definition))


def write_tokenizer(folder, tokenizer, chat_template):
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": False}
    config |= dict(zip(("pad_token", "bos_token", "eos_token"), SPECIAL_TOKENS, strict=True))
    if chat_template:
        config["chat_template"] = chat_template
    _write_json(folder / "tokenizer_config.json", config)


def tensor_shapes(config):
    kind, hidden, inner = config["model_type"], config["hidden_size"], config["intermediate_size"]
    head_size = config.get("head_dim") or hidden // config["num_attention_heads"]
    queries, keys = config["num_attention_heads"] * head_size, config["num_key_value_heads"] * head_size
    attention_bias, mlp_bias = config.get("attention_bias"), config.get("mlp_bias")
    linears = {
        "self_attn.q_proj": (queries, hidden, attention_bias or kind == "qwen2"),
        "self_attn.k_proj": (keys, hidden, attention_bias or kind == "qwen2"),
        "self_attn.v_proj": (keys, hidden, attention_bias or kind == "qwen2"),
        "self_attn.o_proj": (hidden, queries, attention_bias),
        "mlp.gate_proj": (inner, hidden, mlp_bias),
        "mlp.up_proj": (inner, hidden, mlp_bias),
        "mlp.down_proj": (hidden, inner, mlp_bias),
    }
    block = {"input_layernorm.weight": (hidden,), "post_attention_layernorm.weight": (hidden,)}
    if kind == "qwen3":
        block |= {"self_attn.q_norm.weight": (head_size,), "self_attn.k_norm.weight": (head_size,)}
    for name, (outputs, inputs, has_bias) in linears.items():
        block[f"{name}.weight"] = (outputs, inputs)
        if has_bias:
            block[f"{name}.bias"] = (outputs,)
    shapes = {"model.embed_tokens.weight": (config["vocab_size"], hidden), "model.norm.weight": (hidden,)}
    for layer in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in block.items()}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (config["vocab_size"], hidden)
    return shapes


def generate_weights(config, seed=0):
    """Logits have a spread of about three, and each block moves the residual enough to change them."""
    rng = np.random.default_rng(seed)
    tensors = {}
    for name, shape in tensor_shapes(config).items():
        if name.endswith("norm.weight"):
            tensors[name] = rng.uniform(0.5, 1.5, shape).astype(np.float32)
        elif name.endswith("bias"):
            tensors[name] = _normal(rng, shape, 0.3)
        else:
            gain = 1 if ".layers." in name else 3
            tensors[name] = _normal(rng, shape, gain * shape[1] ** -0.5)
    # Without mixed signs, a tied head would only ever repeat the last token.
    tensors["model.norm.weight"][::2] *= -1
    return tensors


def write_weights(folder, config, tensors, shards=1):
    _write_json(folder / "config.json", config)
    if shards == 1:
        _save(tensors, folder / "model.safetensors", config["dtype"])
        return
    files = [f"model-{shard + 1:05}-of-{shards:05}.safetensors" for shard in range(shards)]
    places = {name: files[index % shards] for index, name in enumerate(tensors)}
    for file in files:
        shard = {name: tensor for name, tensor in tensors.items() if places[name] == file}
        _save(shard, folder / file, config["dtype"])
    _write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": places})


def _save(tensors, path, dtype):
    if dtype == "float32":
        save_file(tensors, path, {"format": "pt"})
        return
    import safetensors.torch  # Slow to import, but numpy has no bfloat16.
    import torch

    narrow = {name: torch.from_numpy(tensor).to(getattr(torch, dtype)) for name, tensor in tensors.items()}
    safetensors.torch.save_file(narrow, path, {"format": "pt"})


def _normal(rng, shape, spread):
    return rng.standard_normal(shape, dtype=np.float32) * np.float32(spread)


def _write_json(path, value):
    path.write_text(json.dumps(value, indent=2), encoding="utf-8")


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    return make_tiny(tmp_path_factory.mktemp("models") / "tiny-llama", "llama")


@pytest.fixture(scope="session")
def tiny_qwen2(tmp_path_factory):
    return make_tiny(tmp_path_factory.mktemp("models") / "tiny-qwen2", "qwen2")
