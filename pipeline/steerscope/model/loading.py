"""Loads a checkpoint with transformers, or adopts one that is loaded already. Remote code is never run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
from transformers.utils import logging

from steerscope.errors import SteerscopeError
from steerscope.model.checkpoint import Checkpoint, open_checkpoint
from steerscope.model.config import blaming_config

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def load_parts(
    source: str | Path | Checkpoint | torch.nn.Module,
    tokenizer: Any = None,
    revision: str | None = None,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
) -> tuple[Any, Any, Checkpoint | None]:
    """The network, its tokenizer and its checkpoint, for the arguments of `steerscope.load`."""
    if isinstance(source, torch.nn.Module):
        if revision or device or dtype:
            raise SteerscopeError(
                "A loaded model is used as it is, so it takes no revision, device or dtype."
            )
        return *_adopt(source, tokenizer), None
    checkpoint = source if isinstance(source, Checkpoint) else open_checkpoint(source, revision)
    _check_decoder(checkpoint)
    place, precision = _device(device), _dtype(dtype)
    with _quietly(), blaming_config(checkpoint.config_file):
        tokenizer = tokenizer or _load_tokenizer(checkpoint.tokenizer_folder)
        network = _load_network(checkpoint, precision, len(tokenizer))
    return network.to(place).eval().requires_grad_(False), tokenizer, checkpoint


def _adopt(network: Any, tokenizer: Any) -> tuple[Any, Any]:
    network = getattr(network, "_orig_mod", network)  # under torch.compile
    if hasattr(network, "get_base_model"):  # under PEFT, whose layers are inside it
        network = network.get_base_model()
    if (
        not hasattr(network, "config")
        or network.config.is_encoder_decoder
        or network.get_output_embeddings() is None
    ):
        raise SteerscopeError(
            f"{type(network).__name__} is not a decoder with a head. Load it with AutoModelForCausalLM."
        )
    if tokenizer is None and not network.name_or_path:
        raise SteerscopeError(
            "This model came from no checkpoint, so pass its tokenizer: load(model, tokenizer)."
        )
    return (network, tokenizer or _load_tokenizer(open_checkpoint(network.name_or_path).tokenizer_folder))


def _check_decoder(checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    kind = config.get("model_type")
    if kind not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and "auto_map" in config:
        raise SteerscopeError(
            f"{checkpoint.name} needs its own code, which Steerscope never runs. "
            "If you trust it, load it yourself and pass the model to steerscope.load."
        )
    masked = any(name.endswith("ForMaskedLM") for name in config.get("architectures") or ())
    if kind not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES or config.get("is_encoder_decoder") or masked:
        raise SteerscopeError(
            f"{checkpoint.name} has model_type {kind!r}, which is not a decoder that transformers knows."
        )


def _load_tokenizer(folder: Path) -> Any:
    missing = f"{folder} has no usable tokenizer. Save one there with tokenizer.save_pretrained"
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise SteerscopeError(f"{missing}. ({str(error).splitlines()[0]})") from error
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder):  # transformers makes an empty one from no files
        raise SteerscopeError(f"{missing}.")
    return tokenizer


def _load_network(checkpoint: Checkpoint, dtype: torch.dtype, token_count: int) -> Any:
    files = checkpoint.weight_files
    try:
        if checkpoint.base:
            return _merge(_load_network(checkpoint.base, dtype, token_count), checkpoint, token_count)
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            checkpoint.folder,
            dtype=dtype,
            trust_remote_code=False,
            # By default, or if config.json asks, transformers would fetch kernels from the hub and run them.
            use_kernels=False,
            attn_implementation=None,
            experts_implementation=None,
            # What a forward pass returns is not for config.json to say.
            return_dict=True,
            output_hidden_states=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
    except SafetensorError as error:
        raise SteerscopeError(
            f"The weights in {files[0].parent} are damaged or incomplete ({error})."
        ) from error
    network, report = loaded
    # transformers would fill these with random numbers.
    if unusable := sorted([*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]):
        raise SteerscopeError(
            f"The weights of {checkpoint.name} do not match its config.json: {len(unusable)} tensors are "
            f"missing or of another shape, such as {unusable[0]}."
        )
    return network


def _merge(base: Any, adapter: Checkpoint, token_count: int) -> Any:
    from peft import PeftModel

    if token_count > len(base.get_input_embeddings().weight):  # the adapter brings rows for its added tokens
        base.resize_token_embeddings(token_count, mean_resizing=False)
    try:
        adapted = PeftModel.from_pretrained(base, str(adapter.folder), torch_device="cpu")
        if adapted.active_peft_config.is_prompt_learning:
            raise ValueError("it tunes a prompt, not weights")
        return adapted.merge_and_unload()
    except (ValueError, RuntimeError) as error:
        raise SteerscopeError(
            f"The adapter {adapter.name} cannot be merged into its base: {error}"
        ) from error


def _device(device: str | torch.device | None) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if device in (None, "auto"):
        return torch.device(next(kind for kind, present in available.items() if present))
    named = re.fullmatch(r"(\w+)(:[1-9]?[0-9])?", str(device))
    if not (named and available.get(named[1])):
        usable = " or ".join(kind for kind, present in available.items() if present)
        raise SteerscopeError(f"There is no device {str(device)!r} here. Use {usable}.")
    return torch.device(device)


def _dtype(dtype: str | torch.dtype | None) -> torch.dtype:
    if (name := str(dtype or "float32").removeprefix("torch.")) not in _DTYPES:
        raise SteerscopeError(f"dtype is one of {', '.join(_DTYPES)}, not {name!r}.")
    return _DTYPES[name]


@contextmanager
def _quietly() -> Iterator[None]:
    """Reading weights from disk takes a moment, and needs no progress bar."""
    was_enabled = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if was_enabled:
            logging.enable_progress_bar()
