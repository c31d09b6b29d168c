"""A thin front on a back end: it turns text into tokens, checks each request, and hands it on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from numbers import Integral
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor, nn

from steerscope import progress
from steerscope.backends.networks import find_blocks, input_device
from steerscope.backends.packed.backend import PackedBackend
from steerscope.backends.plain import PlainBackend
from steerscope.backends.protocol import Backend, Batch, TextRules, require
from steerscope.backends.teacher_forcing import Exchange, ForcedBatch, forced_batches
from steerscope.core import Forward, Intervention, ModelIdentity, Output, Site
from steerscope.core.rows import Reply, Row, Step, check_settings
from steerscope.core.vectors import Floats
from steerscope.errors import SteerscopeError
from steerscope.model.arguments import check_type, check_whole, list_prompts, list_rows, one_for_each
from steerscope.model.chat import TemplateOptions
from steerscope.model.checkpoint import Checkpoint
from steerscope.model.fingerprint import LiveFingerprint
from steerscope.model.text import Prompt, ReplyText, Vocabulary

BACKENDS: dict[str, Callable[[Any], Backend]] = {"packed": PackedBackend, "plain": PlainBackend}
_UNSTATED_CONTEXT = 8192

Interventions = Intervention | Sequence[Intervention | None] | None
"""One for all prompts, or one for each."""
_Identity = Callable[[], ModelIdentity]


def check_backend(name: str) -> None:
    """Refuses a name that is no back end's."""
    if not (isinstance(name, str) and name in BACKENDS):
        raise SteerscopeError(f"There is no back end {name!r}. Use {' or '.join(BACKENDS)}.")


class LanguageModel:
    """Generation and forward passes. Nothing here changes `network`, and new weights take effect at once.

    Args:
        network: A transformers decoder with its head.
        tokenizer: Its tokenizer.
        checkpoint: Where the weights came from, if they are a checkpoint's own.
        backend: "packed", the fast one, or "plain", which is hooks on transformers and nothing more.
    """

    def __init__(
        self, network: Any, tokenizer: Any, checkpoint: Checkpoint | None = None, backend: str = "packed"
    ) -> None:
        check_backend(backend)
        self.network = network
        self.tokenizer = tokenizer
        self.checkpoint = checkpoint
        self.blocks: nn.ModuleList = find_blocks(network)
        self.backend = BACKENDS[backend](network)
        self.vocabulary = Vocabulary(tokenizer, len(network.get_input_embeddings().weight))
        self.token_count = self.vocabulary.size
        self._config = network.config.get_text_config()
        self.context_length: int = getattr(self._config, "max_position_embeddings", None) or _UNSTATED_CONTEXT
        self.end_ids = _end_ids(network, self.vocabulary)
        self._fingerprint = LiveFingerprint(network)

    @property
    def engine(self) -> Any:
        """Another name for `backend`."""
        return self.backend

    @property
    def identity(self) -> ModelIdentity:
        """Which checkpoint this is. For a model that was loaded elsewhere, each use looks at its weights."""
        if self.checkpoint:
            return self.checkpoint.identity
        name = self.network.name_or_path or type(self.network).__name__
        revision = getattr(self.network.config, "_commit_hash", None)
        fingerprint = self._fingerprint.current()
        return ModelIdentity(name, revision, fingerprint, len(self.blocks), self._config.hidden_size)

    @property
    def device(self) -> torch.device:
        """Where the network's inputs go."""
        return input_device(self.network)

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
        """A prompt's token ids, through the chat template if the model has one.

        Args:
            prompt: A user's message, or a conversation. A last message of the assistant's is continued.
            raw: Leaves out the chat template.
            thinking: Lets a reasoning model think, which otherwise answers at once.
            template_options: Variables for the template. They win over `thinking`.
            chat_template_kwargs: Another name for `template_options`.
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
        """A token's text for display. Part of a character is shown as its bytes, such as `<0xF0>`."""
        check_whole("A token's id", token)
        return self.vocabulary.label(token)

    def token_bytes(self, token: int) -> bytes:
        """The bytes that a token adds to a text."""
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

        Args:
            prompts: A user's message, a conversation, or a list of either.
            intervention: One for all prompts, or one for each.
            raw: Leaves out the chat template.
            settings: Fields of `Row`, and `thinking` and `template_options` as for `encode`.

        Example:
            >>> model.generate("Describe a Monday.", cheer.steer(0.3), max_tokens=40)
        """
        encode = self._encoder(raw, settings)
        check_settings(settings)
        if "readers" in settings:
            raise SteerscopeError(
                "generate returns only text. For readings, use model.complete or model.stream."
            )
        listed, alone = list_prompts(prompts)
        pairs = zip(listed, one_for_each(intervention, len(listed)), strict=True)
        replies = self.complete([Row(encode(prompt), steer, **settings) for prompt, steer in pairs])
        for reply in replies:
            reply.steps[-1].check_finite()
        return replies[0].text if alone else [reply.text for reply in replies]

    def complete(self, rows: Iterable[Row], description: str = "Generating") -> list[Reply]:
        """The whole reply to each of the `rows`, with its steps. `description` labels the progress bar."""
        rows = list_rows(rows)
        steps: list[list[Step]] = [[] for _ in rows]
        with progress.bar(description, sum(row.max_tokens for row in rows)) as advance:
            for step in self.stream(rows):
                advance(rows[step.index].max_tokens - len(steps[step.index]) if step.finish else 1)
                steps[step.index].append(step)
        return [Reply(row_steps) for row_steps in steps]

    def stream(self, rows: Iterable[Row]) -> Iterator[Step]:
        """The rows' tokens, as they are chosen.

        Example:
            >>> for step in model.stream([Row(model.encode("Hi"), readers={"risk": probe})]):
            ...     print(step.text, step.readings["risk"])
        """
        batch = self.backend.batch(self._text_rules, partial(self._check_row, identity=self._identity_once()))
        for row in list_rows(rows):
            batch.add(row)
        while batch:
            yield from batch.step()

    def batch(self) -> Batch:
        """The decode loop, with `add(row)`, `cancel(index)` and `step()`, for rows that come and go.

        It keeps a prefix cache, so make a new one after changing the weights.
        """
        return self.backend.batch(self._text_rules, self.check)

    @property
    def _text_rules(self) -> TextRules:
        return TextRules(
            self.token_count, self.end_ids, self.context_length, partial(ReplyText, self.vocabulary)
        )

    # Forward passes

    def forward(
        self, requests: Iterable[Forward], description: str = "Reading"
    ) -> Iterator[tuple[int, Output]]:
        """Runs given texts, batched, and yields each request's index and `Output`, in any order.

        Args:
            requests: What to run, and what to keep.
            description: The progress bar's label.

        Example:
            >>> [(_, output)] = model.forward([Forward(ids, sites=[Site(8, "mlp")], positions=[-1])])
        """
        check_type("requests", requests, Iterable, "a list of ss.Forward")
        listed, identity = list(requests), self._identity_once()
        for number, request in enumerate(listed, 1):
            self._check_forward(request, f"Text {number}" if len(listed) > 1 else "The text", identity)
        with progress.bar(description, len(listed)) as advance:
            for found in self.backend.forward(listed, self.token_count):
                yield found
                advance(1)

    def residuals(
        self,
        texts: Sequence[Sequence[int]],
        intervention: Interventions = None,
        levels: Sequence[int] | None = None,
    ) -> list[Floats]:
        """An array [positions, levels, hidden] for each text.

        Args:
            texts: Lists of token ids, each taken as a prompt.
            intervention: One for all texts, or one for each.
            levels: Level 0 is the embedding, and k + 1 is layer k. By default, all.
        """
        found = dict(self.stream_residuals(texts, levels, intervention))
        return [found[index] for index in range(len(texts))]

    def stream_residuals(
        self,
        texts: Sequence[Sequence[int]],
        levels: Sequence[int] | None = None,
        intervention: Interventions = None,
        first_positions: Sequence[int] | None = None,
        description: str = "Reading",
    ) -> Iterator[tuple[int, Floats]]:
        """Like `residuals`, but yields (index, array) in any order, so that memory stays flat.

        Args:
            texts: Lists of token ids.
            levels: Level 0 is the embedding, and k + 1 is layer k. By default, all.
            intervention: One for all texts, or one for each.
            first_positions: Where to start reading in each text.
            description: The progress bar's label.
        """
        all_levels = range(len(self.blocks) + 1)
        levels = all_levels if levels is None else levels
        if not (len(levels) and set(levels) <= set(all_levels)):
            raise SteerscopeError(
                f"Levels run from 0 to {len(self.blocks)}, so {list(levels)} cannot be read."
            )
        sites = list(map(Site.of_level, levels))
        requests = [
            Forward(
                ids,
                steer,
                sites,
                range(first_positions[index], len(ids)) if first_positions else None,
            )
            for index, (ids, steer) in enumerate(
                zip(texts, one_for_each(intervention, len(texts)), strict=True)
            )
        ]
        return ((index, output.activations) for index, output in self.forward(requests, description))

    def logits(self, residuals: Floats | Tensor) -> Tensor:
        """The final norm and head: from `residuals`, [..., hidden], to [..., token_count] on the device."""
        flat = torch.as_tensor(residuals).to(self.device).reshape(-1, residuals.shape[-1])
        return self.backend.logits(flat)[:, : self.token_count].reshape(
            *residuals.shape[:-1], self.token_count
        )

    def forced_batches(self, layer: int, exchanges: Sequence[Exchange], count: int) -> list[ForcedBatch]:
        """For training a vector at `layer` by teacher forcing: the exchanges, dealt into `count` batches."""
        return forced_batches(self.backend, self._text_rules, layer, exchanges, count)

    # Checks

    def check(self, row: Row) -> None:
        """Refuses a row that this model cannot run."""
        self._check_row(row, self._identity_once())

    def _identity_once(self) -> _Identity:
        """For all the rows of one call, and only if one of them needs it."""
        return cache(lambda: self.identity)

    def _check_row(self, row: Row, identity: _Identity) -> None:
        self._check_text(row.ids, self.context_length - 1, "The prompt")
        self.check_ids(row.logit_bias, "logit_bias")
        longest = min(len(row.ids) + row.max_tokens, self.context_length)
        captures_reply = bool(row.capture and row.capture.source == "generation")
        # Otherwise the reply's last token is never run, so an edit there would do nothing.
        self._check_intervention(row.intervention, len(row.ids), longest - (not captures_reply), identity)
        for reader in row.readers.values():
            reader.check(identity())
            self._require({"readers", reader.site.point})
        if row.capture:
            self._check_sites(row.capture.sites, identity)
            row.capture.check_positions(longest if captures_reply else len(row.ids))

    def _check_forward(self, request: Forward, what: str, identity: _Identity) -> None:
        check_type("Each request", request, Forward, "an ss.Forward")
        self._check_text(request.ids, self.context_length, what)
        length = len(request.ids)
        prompt_length = length if request.prompt_length is None else request.prompt_length
        if not (isinstance(prompt_length, Integral) and 0 < prompt_length <= length):
            raise SteerscopeError(f"prompt_length must be from 1 to {length}, not {prompt_length!r:.80}.")
        # A given reply may end before an edited position, as a generated one may.
        longest = length if request.prompt_length is None else self.context_length
        self._check_intervention(request.intervention, prompt_length, longest, identity)
        self._check_sites(request.sites, identity)
        request.check()
        if request.tokens is not None:
            self.check_ids(np.array(request.tokens, object).ravel(), "tokens")

    def _check_text(self, ids: Sequence[int], limit: int, what: str) -> None:
        self.check_ids(ids, what)
        if not len(ids):
            raise SteerscopeError(f"{what} is empty.")
        self.check_length(len(ids), limit, what)

    def _check_intervention(
        self, intervention: Intervention | None, prompt_length: int, longest: int, identity: _Identity
    ) -> None:
        if intervention is not None and not isinstance(intervention, Intervention):
            raise SteerscopeError(
                f"An intervention is needed, not a {type(intervention).__name__}: use .steer(strength)."
            )
        if intervention and intervention.edits:
            intervention.check(identity())
            intervention.check_positions(prompt_length, longest)
            self._require(intervention.needs)

    def _check_sites(self, sites: Sequence[Site], identity: _Identity) -> None:
        check_type("sites", sites, Sequence, "a list of ss.Site")
        for site in sites:
            check_type("Each site", site, Site, "an ss.Site")
            site.check()
            if site.layer not in range(len(self.blocks)):
                identity().check_layers([site.layer])
        self._require({site.point for site in sites})

    def _require(self, needs: Iterable[str]) -> None:
        require(
            needs,
            self.backend.supports,
            f"With {type(self.network).__name__}, the {self.backend.name} back end",
        )

    def check_length(self, tokens: int, limit: int, what: str) -> None:
        """Refuses a text of more than `limit` tokens. `what` names it."""
        if tokens > limit:
            raise SteerscopeError(
                f"{what} has {tokens} tokens and the limit is {limit}, "
                f"in a context of {self.context_length}. Shorten it."
            )

    def check_ids(self, ids: Iterable[int], what: str) -> None:
        """Refuses anything but this model's token ids. `what` names them."""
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
