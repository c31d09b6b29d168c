"""A loaded decoder, and all that can be asked of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor, nn

from steerscope import progress
from steerscope.backends.decoding import Batch
from steerscope.backends.packed.engine import Engine
from steerscope.backends.packed.passes import Context, Reading
from steerscope.backends.taps import find_blocks
from steerscope.core import Intervention, ModelIdentity
from steerscope.core.rows import Reply, Row, Step, check_settings
from steerscope.core.vectors import Floats
from steerscope.errors import SteerscopeError
from steerscope.model.arguments import check_type, check_whole, list_prompts, list_rows, one_for_each
from steerscope.model.chat import TemplateOptions
from steerscope.model.checkpoint import Checkpoint
from steerscope.model.fingerprint import LiveFingerprint
from steerscope.model.text import Prompt, Vocabulary

_MOST_LOGITS = 1 << 25

Interventions = Intervention | Sequence[Intervention | None] | None
"""One for all prompts, or one for each."""


class LanguageModel:
    """Made by `load`. Nothing here changes `network`, and changes to its weights take effect at once."""

    def __init__(self, network: Any, tokenizer: Any, checkpoint: Checkpoint | None = None) -> None:
        self.network = network
        self.tokenizer = tokenizer
        self.checkpoint = checkpoint
        self.blocks: nn.ModuleList = find_blocks(network)
        self.engine = Engine(network)
        self.vocabulary = Vocabulary(tokenizer, len(network.get_input_embeddings().weight))
        self.token_count = self.vocabulary.size
        self.context_length = self.engine.context_length
        self.end_ids = _end_ids(network, self.vocabulary)
        self._fingerprint = LiveFingerprint(network)

    @property
    def identity(self) -> ModelIdentity:
        if self.checkpoint:
            return self.checkpoint.identity
        config, fingerprint = self.engine.config, self._fingerprint.current()
        name = self.network.name_or_path or type(self.network).__name__
        revision = getattr(self.network.config, "_commit_hash", None)
        return ModelIdentity(name, revision, fingerprint, config.num_hidden_layers, config.hidden_size)

    @property
    def device(self) -> torch.device:
        return self.network.device

    def __repr__(self) -> str:
        name = self.checkpoint.name if self.checkpoint else type(self.network).__name__
        return f"Model({name}, {len(self.blocks)} layers, {self.network.dtype} on {self.device})"

    # Text

    def encode(
        self,
        prompt: Prompt,
        raw: bool = False,
        *,
        thinking: bool = False,
        template_options: TemplateOptions | None = None,
        chat_template_kwargs: TemplateOptions | None = None,
    ) -> list[int]:
        """Through the chat template, unless `raw` or the model has none.

        A reasoning model answers at once, unless `thinking`. `template_options`, or by its other name
        `chat_template_kwargs`, holds variables for the template, and wins over `thinking`.
        A last message of the assistant's is continued.
        """
        if template_options is None:
            template_options = chat_template_kwargs
        elif chat_template_kwargs is not None:
            raise SteerscopeError("template_options and chat_template_kwargs are the same. Give only one.")
        return self.vocabulary.encode(prompt, raw, thinking, template_options)

    def _encoder(self, raw: bool, settings: dict[str, Any]) -> Callable[[Prompt], list[int]]:
        """Takes the keywords of `encode` out of `settings`."""
        names = settings.keys() & {"thinking", "template_options", "chat_template_kwargs"}
        return partial(self.encode, raw=raw, **{name: settings.pop(name) for name in names})

    def label(self, token: int) -> str:
        check_whole("A token's id", token)
        return self.vocabulary.label(token)

    def token_bytes(self, token: int) -> bytes:
        return self.vocabulary.token_bytes(token)

    # Generation

    @overload
    def generate(self, prompts: str, intervention: Interventions = None, **settings: Any) -> str: ...
    @overload
    def generate(
        self, prompts: Iterable[Prompt], intervention: Interventions = None, **settings: Any
    ) -> list[str]: ...
    def generate(
        self, prompts: Any, intervention: Interventions = None, *, raw: bool = False, **settings: Any
    ) -> Any:
        """The reply to one prompt, or a list of replies to several.

        `settings` are fields of `Row`, and `thinking` and `template_options` as for `encode`.
        """
        encode = self._encoder(raw, settings)
        check_settings(settings)
        listed, alone = list_prompts(prompts)
        pairs = zip(listed, one_for_each(intervention, len(listed)), strict=True)
        replies = self.complete([Row(encode(prompt), steer, **settings) for prompt, steer in pairs])
        for reply in replies:
            reply.steps[-1].check_finite()
        return replies[0].text if alone else [reply.text for reply in replies]

    def complete(self, rows: Iterable[Row], description: str = "Generating") -> list[Reply]:
        rows = list_rows(rows)
        steps: list[list[Step]] = [[] for _ in rows]
        with progress.bar(description, sum(row.max_tokens for row in rows)) as advance:
            for step in self.stream(rows):
                advance(rows[step.index].max_tokens - len(steps[step.index]) if step.finish else 1)
                steps[step.index].append(step)
        return [Reply(row_steps) for row_steps in steps]

    def stream(self, rows: Iterable[Row]) -> Iterator[Step]:
        batch = self.batch()
        for row in list_rows(rows):
            batch.add(row)
        while batch:
            yield from batch.step()

    def batch(self) -> Batch:
        return Batch(self)

    def check(self, row: Row) -> None:
        """Refuses a row that this model cannot run."""
        self._check_text(row.ids, self.context_length - 1, "The prompt", row.intervention)
        self.check_ids(row.logit_bias, "logit_bias")
        if row.capture:
            self.identity.check_layers(row.capture.layers)
            longest = min(len(row.ids) + row.max_tokens, self.context_length)
            row.capture.check_positions(longest if row.capture.source == "generation" else len(row.ids))

    def check_length(self, tokens: int, limit: int, what: str) -> None:
        if tokens > limit:
            raise SteerscopeError(
                f"{what} has {tokens} tokens and the limit is {limit}, "
                f"in a context of {self.context_length}. Shorten it."
            )

    # Reading

    def residuals(
        self,
        texts: Sequence[Sequence[int]],
        intervention: Interventions = None,
        levels: Sequence[int] | None = None,
    ) -> list[Floats]:
        """[positions, levels, hidden] for each list of ids, taken as a prompt. Level k + 1 is layer k."""
        found = dict(self.replay(texts, levels, intervention))
        return [found[index] for index in range(len(texts))]

    def replay(
        self,
        texts: Sequence[Sequence[int]],
        levels: Sequence[int] | None = None,
        intervention: Interventions = None,
        prompt_lengths: Sequence[int] | None = None,
        first_positions: Sequence[int] | None = None,
        before_steering: bool = False,
        description: str = "Reading",
    ) -> Iterator[tuple[int, Floats]]:
        """Like `residuals`, but yields (index, residuals) in any order, so that memory stays flat."""
        all_levels = range(len(self.blocks) + 1)
        levels = all_levels if levels is None else levels
        if not (len(levels) and set(levels) <= set(all_levels)):
            raise SteerscopeError(
                f"Levels run from 0 to {len(self.blocks)}, so {list(levels)} cannot be read."
            )
        feeds = []
        for index, (ids, steer) in enumerate(zip(texts, one_for_each(intervention, len(texts)), strict=True)):
            self._check_text(
                ids, self.context_length, f"Text {index + 1}" if len(texts) > 1 else "The text", steer
            )
            context = Context(ids, prompt_lengths[index] if prompt_lengths else len(ids), steer)
            feeds.append(
                (context, Reading(first_positions[index] if first_positions else 0, levels, before_steering))
            )
        with progress.bar(description, len(feeds)) as advance:
            for found in self.engine.replay(feeds):
                yield found
                advance(1)

    def logits(self, residuals: Floats | Tensor) -> Tensor:
        """From [..., hidden] to [..., token_count], on the model's device."""
        flat = torch.as_tensor(residuals).to(self.device).reshape(-1, residuals.shape[-1])
        return self.engine.logits(flat)[:, : self.token_count].reshape(
            *residuals.shape[:-1], self.token_count
        )

    def logit_slices(self, residuals: Floats) -> Iterator[tuple[slice, Tensor]]:
        """`logits` of [n, hidden] residuals, a slice of them at a time, so that memory stays flat."""
        size = _MOST_LOGITS // self.token_count * (1 if self.device.type == "cpu" else 8)
        for start in range(0, len(residuals), size):
            part = slice(start, start + size)
            yield part, self.logits(residuals[part])

    def _check_text(
        self, ids: Sequence[int], limit: int, what: str, intervention: Intervention | None
    ) -> None:
        self.check_ids(ids, what)
        if not len(ids):
            raise SteerscopeError(f"{what} is empty.")
        self.check_length(len(ids), limit, what)
        if intervention is not None and not isinstance(intervention, Intervention):
            raise SteerscopeError(
                f"An intervention is needed, not a {type(intervention).__name__}: use .steer(strength)."
            )
        if intervention and intervention.edits:
            intervention.check(self.identity)

    def check_ids(self, ids: Iterable[int], what: str) -> None:
        check_type(what, ids, Iterable, "a list of token ids")
        for token in ids:
            if not hasattr(token, "__index__"):
                raise SteerscopeError(
                    f"{what} must hold token ids, not {token!r:.80}. model.encode turns text into ids."
                )
            if not 0 <= token < self.token_count:
                raise SteerscopeError(
                    f"{what} holds token {token}, but the model has only {self.token_count}."
                )


def _end_ids(network: Any, vocabulary: Vocabulary) -> frozenset[int]:
    sources = (
        getattr(network, "generation_config", None),
        network.config.get_text_config(),
        vocabulary.tokenizer,
    )
    stated = [getattr(source, "eos_token_id", None) for source in sources] + [vocabulary.end_of_turn]
    return frozenset(int(token) for ids in stated if ids is not None for token in np.ravel(ids))
