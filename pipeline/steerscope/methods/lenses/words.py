"""Gives any word a direction: the change to each layer's residual that most raises the word's logit."""

from steerscope.core import Word
from steerscope.core.vectors import with_length
from steerscope.errors import SteerscopeError
from steerscope.methods.lenses.head_rows import head_rows
from steerscope.methods.lenses.jacobian import JacobianLens
from steerscope.model.arguments import check_type
from steerscope.model.model import LanguageModel

MAX_WORD_CHARACTERS = 60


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
    lens.check(model.identity)
    row = head_rows(model, word_tokens(model, text)).mean(0).cpu().numpy() - lens.mean_row
    by_layer = lens.pull_back(row)[1:]
    pushed, swapped, text = lens.word_layers, lens.swap_layers, " ".join(text.split())
    return Word(
        vectors={k: with_length(by_layer[k], lens.norms[k + 1] / len(pushed)) for k in pushed},
        norms={k: float(lens.norms[k + 1]) for k in pushed},
        model=model.identity,
        provenance={"method": "word", "word": text, "rough": lens.rough},
        text=text,
        axes={k: with_length(by_layer[k], 1.0) for k in swapped},
        centres={k: lens.mean[k + 1] for k in swapped},
    )
