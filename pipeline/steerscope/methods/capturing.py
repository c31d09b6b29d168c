"""Captures of prompts, of generations and of replayed transcripts."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from steerscope import progress
from steerscope.core import Capture, CaptureSpec, Forward, Intervention
from steerscope.core.rows import Reply, Row, Step, check_settings
from steerscope.core.vectors import Floats
from steerscope.errors import SteerscopeError
from steerscope.methods.autoencoders.features import starts_with_bos
from steerscope.model.text import Prompt

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel


class _Text(NamedTuple):
    """One prompt with its reply, if it has one, as the model read them."""

    number: int
    residuals: Floats
    token_ids: list[int]
    reply: str | None
    cut_off: bool | None = None


def capture(
    model: "LanguageModel",
    prompts: Sequence[Prompt],
    ids: list[list[int]],
    spec: CaptureSpec,
    interventions: Sequence[Intervention | None],
    replies: Sequence[str] | None,
    raw: bool,
    settings: dict[str, Any],
) -> Capture:
    check_settings(settings)
    identity = model.identity
    identity.check_layers(spec.layers)
    if (spec.source == "replay") != (replies is not None):
        raise SteerscopeError('Replies go with source="replay", and that source needs them.')
    if replies is not None and len(replies) != len(prompts):
        raise SteerscopeError(f"There are {len(prompts)} prompts but {len(replies)} replies.")
    if settings and spec.source != "generation":
        raise SteerscopeError(f'{", ".join(settings)} would be ignored without source="generation".')
    if spec.source == "generation":
        pairs = zip(ids, interventions, strict=True)
        found = _generated(model, [Row(*pair, capture=spec, **settings) for pair in pairs])
    else:
        found = _replayed(model, ids, replies, spec, interventions)
    captures = {}
    for index, residuals, token_ids, reply, cut_off in found:
        prompt = prompts[index]
        text = prompt if isinstance(prompt, str) else json.dumps(list(map(dict, prompt)), ensure_ascii=False)
        captures[index] = Capture.from_residuals(
            residuals,
            len(ids[index]),
            spec,
            identity,
            text,
            reply,
            interventions[index],
            token_ids=token_ids,
            label=model.label,
            cut_off=cut_off,
            bos=starts_with_bos(model, token_ids, raw),
        )
    return Capture.concatenate([captures[index] for index in range(len(prompts))])


def _generated(model: "LanguageModel", rows: list[Row]) -> Iterator[_Text]:
    steps: dict[int, list[Step]] = defaultdict(list)
    with progress.bar("Capturing", len(rows)) as advance:
        for step in model.stream(rows):
            steps[step.index].append(step)
            step.check_finite()
            if step.captured is not None:
                reply = Reply(steps.pop(step.index))
                ids = [*rows[step.index].ids, *reply.ids]
                yield _Text(step.index, step.captured, ids, reply.text, reply.finish == "length")
                advance(1)


def _replayed(
    model: "LanguageModel",
    ids: list[list[int]],
    replies: Sequence[str] | None,
    spec: CaptureSpec,
    interventions: Sequence[Intervention | None],
) -> Iterator[_Text]:
    texts = [
        prompt + (model.vocabulary.tokenize(replies[i]) if replies else []) for i, prompt in enumerate(ids)
    ]
    before = spec.stage == "before_steering"
    requests = [
        Forward(
            text,
            steer,
            spec.sites,
            prompt_length=len(prompt) if spec.source == "replay" else None,
            before_edits=before,
        )
        for text, prompt, steer in zip(texts, ids, interventions, strict=True)
    ]
    for index, output in model.forward(requests, "Capturing"):
        yield _Text(index, output.activations, texts[index], replies[index] if replies else None)
