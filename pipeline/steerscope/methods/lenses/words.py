"""Gives any word a direction: the change to each layer's residual that most raises the word's logit."""

import re

from steerscope.core.vectors import with_length
from steerscope.core.word import Axis, Word
from steerscope.errors import SteerscopeError
from steerscope.methods.lenses.head_rows import head_rows
from steerscope.methods.lenses.jacobian import JacobianLens
from steerscope.model.arguments import check_type
from steerscope.model.model import LanguageModel

MAX_WORD_CHARACTERS = 60
FEWEST_NOUNS = 100


def word_tokens(model: LanguageModel, text: str) -> list[int]:
    """The tokens of `text` as it stands in a sentence, after a space."""
    check_type("The word", text, str, "text")
    if not text.strip():
        raise SteerscopeError("The word is empty.")
    if len(text) > MAX_WORD_CHARACTERS:
        raise SteerscopeError(f"A word has at most {MAX_WORD_CHARACTERS} characters, not {len(text):,}.")
    return model.vocabulary.tokenize(" " + " ".join(text.split()))


def word_direction(model: LanguageModel, text: str, lens: JacobianLens) -> Word:
    """`Model.word`, through a given `lens`."""
    identity, tokens = model.identity, word_tokens(model, text)
    lens.check(identity)
    row = head_rows(model, tokens).mean(0).cpu().numpy() - lens.mean_row
    pushes, axes = lens.pull_back(lens.whitening @ row)[1:], lens.pull_back(row)[1:]
    norms, layers, text = lens.norms[1:], lens.word_layers, " ".join(text.split())
    return Word(
        vectors={
            k: with_length(pushes[k], norms[k] / len(layers)) + lens.counterweight[k + 1] for k in layers
        },
        norms={k: float(norms[k]) for k in layers},
        model=identity,
        provenance={"method": "word", "word": text, "rough": lens.rough},
        text=text,
        axes={
            k: Axis(with_length(axes[k], 1.0), lens.mean[k + 1], float(norms[k])) for k in lens.swap_layers
        },
    )


def common_nouns(model: LanguageModel) -> dict[str, int]:
    """The lower-case words of one token whose plural in -s is a token too, with their ids.

    A vocabulary with too few of them gives none.
    """
    ids = {model.label(token): token for token in range(model.token_count)}
    found = {
        text[1:]: token
        for text, token in ids.items()
        if re.fullmatch(" [a-z]{4,}", text) and text + "s" in ids
    }
    return found if len(found) >= FEWEST_NOUNS else {}
