"""A token that a user names by its text or its id."""

from operator import index
from typing import TYPE_CHECKING, SupportsIndex

from steerscope.errors import SteerscopeError
from steerscope.model.arguments import check_type

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel

Token = str | int


def token_id(model: "LanguageModel", token: Token, what: str) -> int:
    if not isinstance(token, str):
        check_type(what, token, SupportsIndex, "a token's text or id")
        model.check_ids([token], what)
        return index(token)
    ids = model.vocabulary.tokenize(token)
    # After other text first, because SentencePiece puts a space before the start of any.
    for last in model.vocabulary.tokenize("\n" + token)[-1:]:
        if model.label(last) == token:
            return last
    if len(ids) == 1:
        return ids[0]
    if not ids:
        raise SteerscopeError(f"{what} is empty.")
    pieces = ", ".join(repr(model.label(piece)) for piece in ids[:8]) + (", …" if ids[8:] else "")
    raise SteerscopeError(
        f"{what} must be one token, but {token!r:.80} is {len(ids)}: {pieces}. "
        "Give its first token, or choose another word. A word in a sentence starts with a space."
    )
