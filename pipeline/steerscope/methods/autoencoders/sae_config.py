"""What a sparse autoencoder's cfg.json says about its input: the layer, the centring and the first token."""

import re
from pathlib import Path
from typing import Any

from steerscope.errors import SteerscopeError

Config = dict[str, Any]

# TransformerLens ignores center_writing_weights for these, since RMSNorm does not remove the mean.
_RMS_NORM_FAMILIES = re.compile(r"llama|gemma|qwen|qwq|mi[sx]tral|phi-?[34]|\byi-|deepseek", re.IGNORECASE)


def saelens_layer(config: Config) -> int | None:
    fields = _flat(config)
    if (hook := fields.get("hook_name") or fields.get("hook_point")) is None:
        return None
    pattern = r"blocks\.(\d+)\.hook_resid_(post|pre)|(?:model\.layers|layers|transformer\.h)\.(\d+)"
    if not (match := re.fullmatch(pattern, str(hook))):
        raise SteerscopeError(
            f"The hook {hook} is not the residual stream between blocks. "
            "Use a dictionary for blocks.N.hook_resid_post or blocks.N.hook_resid_pre."
        )
    layer = int(match[1] or match[3]) - (match[2] == "pre")
    if layer < 0:
        raise SteerscopeError(f"The hook {hook} is the embedding, which comes before the first layer.")
    return layer


def sparsify_layer(folder: Path, config: Config) -> int | None:
    name = folder.resolve().name
    match = re.fullmatch(r"(?:.*\.)?(?:layers|h)\.(\d+)(\..+)?", name)
    if config.get("transcode") or name == "embed_tokens" or (match and match[2]):
        raise SteerscopeError(f"The dictionary {name} is not of the residual stream between blocks.")
    return int(match[1]) if match else None


def reads_centred_residuals(config: Config) -> bool:
    """With center_writing_weights, TransformerLens' residual is transformers' less its own mean."""
    fields = _flat(config)
    model_name, loading = str(fields.get("model_name")), fields.get("model_from_pretrained_kwargs")
    if isinstance(loading, dict) and "center_writing_weights" in loading:
        return bool(loading["center_writing_weights"]) and not _RMS_NORM_FAMILIES.search(model_name)
    # The format with hook_point, as in gpt2-small-res-jb, dates from when SAELens always centred.
    return "hook_point" in fields and model_name.startswith("gpt2")


def prepends_bos(config: Config) -> bool | None:
    """None where that is not known. SAELens takes it to be true of files that predate the field."""
    fields = _flat(config)
    if (stated := fields.get("prepend_bos")) is not None:
        return bool(stated)
    return True if "model_name" in config else None


def _flat(config: Config) -> Config:
    """SAELens 6 moved these fields under "metadata"."""
    metadata = config.get("metadata")
    return config | (metadata if isinstance(metadata, dict) else {})
