"""A sparse autoencoder's features of a prompt, from the kind of input that it was trained on."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from steerscope.core import Reader
from steerscope.errors import SteerscopeError
from steerscope.methods.autoencoders import SparseAutoencoder
from steerscope.methods.autoencoders.feature_reader import FeatureReader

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


def check_bos(model: "LanguageModel", ids: Sequence[int], readers: Mapping[str, Reader], raw: bool) -> None:
    """Refuses to read a feature in a text that starts otherwise than its dictionary's training texts."""
    present = starts_with_bos(model, ids, raw)
    for name, reader in readers.items():
        if isinstance(reader, FeatureReader) and {reader.prepend_bos, present} == {True, False}:
            raise SteerscopeError(
                f"The dictionary of {name!r} was trained on texts {'without' if present else 'with'} a BOS "
                f"token, unlike this one. Pass prepend_bos={reader.prepend_bos}."
            )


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
