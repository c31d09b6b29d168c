"""Gives any word a direction: the change to each layer's residual that most raises the word's logit."""

import re

from steerscope.core.vectors import Floats, with_length
from steerscope.core.word import Axis, Word
from steerscope.errors import SteerscopeError
from steerscope.methods.lenses.head_rows import head_rows
from steerscope.methods.lenses.jacobian import JacobianLens
from steerscope.methods.means import default_layer
from steerscope.model.arguments import check_type
from steerscope.model.model import LanguageModel

MAX_WORD_CHARACTERS = 60
FEWEST_NOUNS = 100
LEAD_IN = "The"
NEIGHBOURS = 10
PIECES_WEIGHT = 0.6
"""Of a split word's own tokens, beside 1 for its neighbours."""


def word_tokens(model: LanguageModel, text: str) -> list[int]:
    """The tokens of `text` as it stands in a sentence, after a space."""
    check_type("The word", text, str, "text")
    if not text.strip():
        raise SteerscopeError("The word is empty.")
    if len(text) > MAX_WORD_CHARACTERS:
        raise SteerscopeError(f"A word has at most {MAX_WORD_CHARACTERS} characters, not {len(text):,}.")
    # Alone, it would get a stray space from a tokenizer that puts one before every text.
    tokenize = model.vocabulary.tokenize
    return tokenize(" ".join([LEAD_IN, *text.split()]))[len(tokenize(LEAD_IN)) :]


def word_direction(model: LanguageModel, text: str, lens: JacobianLens) -> Word:
    """`Model.word`, through a given `lens`."""
    identity, tokens = model.identity, word_tokens(model, text)
    lens.check(identity)
    row = head_rows(model, tokens).mean(0).cpu().numpy() - lens.mean_row
    is_split = len(tokens) > len(text.split())
    pushed = _neighbours(model, tokens, lens) + with_length(row, PIECES_WEIGHT) if is_split else row
    pushes, axes = lens.pull_back(lens.whitening @ pushed)[1:], lens.pull_back(row)[1:]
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


def _neighbours(model: LanguageModel, tokens: list[int], lens: JacobianLens) -> Floats:
    """A row, at length one, for what the lens reads once the model has seen a word.

    The pieces of "trombone" mean nothing alone, but after them the lens reads "jazz" and "musician".
    """
    [residuals] = model.residuals([model.vocabulary.tokenize(LEAD_IN) + tokens])
    scores = lens.score(model.logits(lens.translate(residuals[-1])))
    best, ids = scores[default_layer(len(model.blocks)) + 1].cpu().topk(NEIGHBOURS)
    # The last has no weight, so that a near tie for its place changes nothing.
    rows = head_rows(model, ids.tolist()).cpu().numpy() - lens.mean_row
    return with_length((best - best[-1]).numpy() @ rows, 1.0)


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
