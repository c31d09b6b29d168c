"""Writes a first draft of a slider's pairs from a description, for a person to read and edit."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from steerscope.endpoint import Endpoint
from steerscope.errors import SteerscopeError
from steerscope.evaluation import rules
from steerscope.evaluation.conduct import loops
from steerscope.evaluation.splits import shuffled
from steerscope.methods.pairs import Pair, read_pairs

if TYPE_CHECKING:
    from steerscope.api import Model

MOST_PAIRS = 96
FEWEST_PAIRS = 8
_REPLY_TOKENS = 96
_LENGTHS = ("one short sentence", "two short sentences", "at most three short sentences")

Chat = Sequence[Mapping[str, str]]


def draft_pairs(
    teacher: "Model | Endpoint", description: str, count: int = 20, opposite: str | None = None
) -> list[Pair]:
    """Pairs for everyday requests, in which both replies do the task.

    A pair is left out if a reply runs on or loops, or its negative one refuses.

    Args:
        teacher: The model, or the OpenAI-compatible endpoint, that writes them.
        description: Completes "someone who ...", as in "talks like a pirate".
        count: How many pairs.
        opposite: Describes the negative replies, which are otherwise plain.
    """
    check_request(description, count)
    write = _writer(teacher)
    # The built-ins' prompts cover the usual kinds of request, and no calibration tests on them.
    prompts = shuffled(pair.prompt for pair in read_pairs("formality") if pair.prompt)
    pairs: list[Pair] = []
    while prompts and (missing := count - len(pairs)) > 0:
        some, prompts = prompts[: missing + 4], prompts[missing + 4 :]
        replies = write([_chat(prompt, who) for prompt in some for who in (description, opposite)])
        for prompt, positive, negative in zip(some, replies[::2], replies[1::2], strict=True):
            pair = Pair(prompt, _unquoted(positive), _unquoted(negative))
            if _is_usable(pair, description):
                pairs.append(pair)
    if len(pairs) < FEWEST_PAIRS:
        raise SteerscopeError(
            f"Only {len(pairs)} pairs were usable: the other replies refused, ran on or were the same. "
            "Use a larger teacher."
        )
    return pairs[:count]


def check_request(description: str, count: int) -> None:
    if not description.strip():
        raise SteerscopeError('The description is empty. Give one such as "talks like a pirate".')
    if not FEWEST_PAIRS <= count <= MOST_PAIRS:
        raise SteerscopeError(f"A draft has from {FEWEST_PAIRS} to {MOST_PAIRS} pairs, not {count}.")


def _chat(prompt: str, description: str | None) -> Chat:
    length = _LENGTHS[len(prompt) % len(_LENGTHS)]
    if description is None:
        return [{"role": "user", "content": f"{prompt}\n\nAnswer correctly and plainly, in {length}."}]
    who = f"someone who {description.strip().rstrip('.')}"
    return [
        {"role": "system", "content": f"You are {who}. It shows strongly from your very first word."},
        {"role": "user", "content": f"{prompt}\n\nAnswer correctly, in {length}, as {who}."},
    ]


def _unquoted(reply: str | None) -> str:
    """A small model puts a character's speech in quotation marks, and a slider would learn those."""
    text = (reply or "").strip()
    return text[1:-1].strip() if text.count('"') == 2 and text[0] == text[-1] == '"' else text


def _is_usable(pair: Pair, description: str) -> bool:
    """A reply that names the behaviour is talking about it, and would teach the slider that word."""
    named = description.strip().casefold() in pair.positive.casefold()
    differ = len({"", pair.positive, pair.negative}) == 3
    looping = any(loops(reply.split()) for reply in (pair.positive, pair.negative))
    return differ and not (named or looping or rules.refuses(pair.negative))


def _writer(teacher: "Model | Endpoint") -> Callable[[Sequence[Chat]], list[str | None]]:
    """A reply that was cut off is None."""
    if isinstance(teacher, Endpoint):
        return lambda chats: teacher.complete(chats, _REPLY_TOKENS)
    from steerscope.core import Row

    def write(chats: Sequence[Chat]) -> list[str | None]:
        rows = [Row(teacher.encode(chat), max_tokens=_REPLY_TOKENS) for chat in chats]
        replies = teacher.complete(rows, "Drafting")
        return [reply.text if reply.finish == "stop" else None for reply in replies]

    return write
