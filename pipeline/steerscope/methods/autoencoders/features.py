"""A sparse autoencoder's features of a prompt, from the kind of input that it was trained on."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from steerscope.methods.autoencoders import SparseAutoencoder

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel

Features = list[tuple[int, float]]


def top_features(
    model: "LanguageModel", ids: Sequence[int], dictionary: SparseAutoencoder, count: int, raw: bool
) -> list[tuple[str, Features]]:
    """One entry for each of `ids`, whether or not a BOS token was added or left out to read them."""
    dictionary.check(model.identity)
    read = with_bos(model, ids, dictionary.prepend_bos, raw)
    [residuals] = model.residuals([read], levels=[dictionary.layer + 1])
    listed = [[], *dictionary.top_features(residuals[:, 0], count)][-len(ids) :]
    return list(zip(map(model.label, ids), listed, strict=True))


def starts_with_bos(model: "LanguageModel", ids: Sequence[int], raw: bool = False) -> bool | None:
    """None after a chat template, which decides for itself how a text starts."""
    if _bos(model) is None or (model.tokenizer.chat_template and not raw):
        return None
    return bool(ids[0] == _bos(model))


def with_bos(model: "LanguageModel", ids: Sequence[int], wanted: bool | None, raw: bool = False) -> list[int]:
    """Plain text's ids, with a BOS token first or without one. None leaves them as the tokenizer has them."""
    present = starts_with_bos(model, ids, raw)
    if wanted is None or present in (None, wanted):
        return list(ids)
    return [_bos(model), *ids] if wanted else list(ids[1:] or ids)


def _bos(model: "LanguageModel") -> Any:
    """Like TransformerLens, this takes the end token where a tokenizer has no BOS token."""
    tokenizer = model.tokenizer
    return tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
