"""The calibration data that weights and lenses are fitted on, and the held-out text that scores them."""

from importlib.resources import files
from typing import TYPE_CHECKING

from pydantic import BaseModel

from steerscope.quantise.checks import check_values
from steerscope.quantise.passages import installed_passages, split_passages, spread
from steerscope.quantise.settings import MAX_REPLIES, QuantisationSettings

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel

REPLY_TOKENS = 88
PASSAGE_TOKENS = 128


class Sample(BaseModel):
    """One text, as token ids."""

    ids: list[int]
    start: int
    """The first position whose prediction counts: a prompt is not the model's to predict."""


class Texts(BaseModel):
    """Samples of two kinds."""

    chat: list[Sample]
    """The model's own replies, each after its prompt."""
    human: list[Sample]
    """Passages of prose and code."""

    @property
    def samples(self) -> list[Sample]:
        """Both kinds."""
        return self.chat + self.human


class Corpus(BaseModel):
    """Calibration data (`fit`), and text that nothing is fitted on (`held_out`)."""

    fit: Texts
    held_out: Texts


def gather_corpus(model: "LanguageModel", settings: QuantisationSettings) -> Corpus:
    """Samples the model's own replies, and tokenises passages of human text.

    Both are needed: calibration on replies alone hardly lowers the error on human text.

    Args:
        model: It writes the replies.
        settings: How many replies and passages, and where the passages come from.
    """
    check_values(model.network)
    prompts = _prompts()
    held_out_prompts = prompts[MAX_REPLIES:] if settings.method == "gptq" else prompts[MAX_REPLIES::3]
    chats = _chats(model, prompts[: settings.replies] + held_out_prompts)
    fit, held_out = installed_passages() if settings.text is None else split_passages([settings.text])
    return Corpus(
        fit=Texts(chat=chats[: settings.replies], human=_passages(model, fit, settings.passages)),
        held_out=Texts(
            chat=chats[settings.replies :], human=_passages(model, held_out, len(held_out_prompts) // 2)
        ),
    )


def fitting_prompts() -> list[str]:
    """The prompts that are not held out."""
    return _prompts()[:MAX_REPLIES]


def _prompts() -> list[str]:
    return files(__package__).joinpath("prompts.txt").read_text(encoding="utf-8").splitlines()


def _chats(model: "LanguageModel", prompts: list[str]) -> list[Sample]:
    from steerscope.core import Row

    encoded = [model.encode(prompt)[1 - model.context_length :] for prompt in prompts]
    # All end at about the same length, so that a batch of them holds little padding.
    length = sorted(map(len, encoded))[len(encoded) // 2] + REPLY_TOKENS
    rows = [
        Row(ids, max_tokens=max(length - len(ids), 1), temperature=0.8, seed=seed, repetition_penalty=1)
        for seed, ids in enumerate(encoded)
    ]
    replies = model.complete(rows)
    for reply in replies:
        reply.steps[-1].check_finite()
    return [
        Sample(ids=[*ids, *reply.ids], start=len(ids) - 1)
        for ids, reply in zip(encoded, replies, strict=True)
    ]


def _passages(model: "LanguageModel", passages: list[str], count: int) -> list[Sample]:
    return [
        Sample(ids=model.encode(passage, raw=True)[: min(PASSAGE_TOKENS, model.context_length)], start=1)
        for passage in spread(passages, count)
    ]
