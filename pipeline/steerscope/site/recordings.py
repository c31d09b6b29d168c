"""Real runs of the shipped weights, which fill the page before anything large is downloaded."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from steerscope import progress
from steerscope.backends.loop_guard import REPEAT_LIMITS, LoopGuard
from steerscope.core import Intervention, Reply, Row, Step
from steerscope.errors import SteerscopeError
from steerscope.site.cache import Stage, run_stage
from steerscope.site.manifest import Decoding, RecordedLens, Recording
from steerscope.site.shipped import MODEL_CODE, ShippedModel
from steerscope.source import code_digest

DECODING = Decoding(max_tokens=96, repeat_limits=REPEAT_LIMITS.tolist())
# The page opens on two recordings, and its first view may cost 250 KB in all.
REPLY_TOKENS = 40
DRAFT_REPLY_TOKENS = 24
GUESSES = 5
# The readout ranks every tracked token at every position that it is given, so it gets few at a time.
_POSITIONS_AT_ONCE = 4


class Request(NamedTuple):
    """A run to record."""

    prompt: str
    strength: float = 0.0
    every_lens: bool = True
    """Reading a lens costs several times the reply, so most runs get only the default one."""
    part: Literal["prompt", "reply"] = "reply"


@dataclass(frozen=True)
class Recorded:
    """The runs of one stage. Readings and highlights are filled in later, so a new slider spoils none."""

    stage: Stage[list[Request]]

    def recordings(self, request: Request) -> dict[str, Recording]:
        """By lens."""
        files = sorted(self._folder(request).glob("*.json"))
        return {file.stem: Recording.model_validate_json(file.read_bytes()) for file in files}

    def residuals(self, request: Request, layer: int) -> np.ndarray:
        """[positions, hidden], at one of the recorder's `layers`."""
        return np.load(self._folder(request) / f"{layer}.npy")

    def _folder(self, request: Request) -> Path:
        return self.stage.folder / str(self.stage.value.index(request))


@dataclass(frozen=True)
class _Run:
    """One run, before it is read through a lens."""

    ids: list[int]
    texts: list[str]
    finish: Literal["stop", "length"] | None
    residuals: np.ndarray
    chosen: list[int]
    template: list[int]


@dataclass(frozen=True)
class Recorder:
    """Runs `shipped`, and keeps the residuals of `layers`, at which sliders are read."""

    shipped: ShippedModel
    reply_tokens: int
    context_length: int
    layers: list[int]
    _replies: dict[tuple[str, str], Reply] = field(default_factory=dict)

    def fits(self, prompt: str) -> bool:
        """Whether the context has room for `prompt` and its reply."""
        return len(self.shipped.model.encode(prompt)) + self.reply_tokens <= self.context_length

    def replies(self, wanted: Sequence[tuple[str, Intervention]]) -> list[Reply]:
        """For each prompt and its steering. They are kept, so that what is judged is what is recorded."""
        model = self.shipped.model
        keys = [(prompt, steering.digest) for prompt, steering in wanted]
        new = {key: pair for key, pair in zip(keys, wanted, strict=True) if key not in self._replies}
        rows = [Row(model.encode(p), edits, self.reply_tokens, residuals=True) for p, edits in new.values()]
        steps: list[list[Step]] = [[] for _ in rows]
        with progress.bar("Recording replies", len(rows)) as advance:
            for step in model.stream(rows) if rows else ():
                steps[step.index].append(step)
                advance(step.finish is not None)
        self._replies.update(zip(new, map(Reply, steps), strict=True))
        return [self._replies[key] for key in keys]

    def record(
        self, title: str, requests: list[Request], steer: Callable[[float], Intervention], key: object
    ) -> Recorded:
        """`key` stands for `steer` among the stage's inputs, and `title` names the stage to the user."""

        def make(folder: Path) -> list[Request]:
            replied = [request for request in requests if request.part == "reply"]
            replies = dict(
                zip(replied, self.replies([(r.prompt, steer(r.strength)) for r in replied]), strict=True)
            )
            for index, request in enumerate(progress.track(requests, "Reading the lens")):
                if request in replies:
                    run = _reply_run(replies[request], request.strength)
                else:
                    run = self._prompt_run(request.prompt, steer(request.strength))
                self._write(run, request.every_lens, folder / str(index))
            return requests

        code = code_digest("site/recordings.py", "site/manifest.py")
        settings = [self.reply_tokens, self.layers, requests, key]
        inputs = [self.shipped.key, self.shipped.lens_digests, settings, code]
        return Recorded(run_stage("recordings", inputs, list[Request], make, f"Recorded {title}"))

    def _prompt_run(self, prompt: str, steering: Intervention) -> _Run:
        from steerscope.model.text import ReplyText

        model = self.shipped.model
        ids, text = model.encode(prompt), ReplyText(model.vocabulary)
        texts = [model.label(i) if i in model.vocabulary.special_ids else text.push(i) for i in ids]
        [residuals] = model.residuals([ids], steering)
        expected = model.logits(residuals[:, -1]).argmax(-1).tolist()
        template = _shared_ends(ids, model.encode("x"), model.encode("7"))
        return _Run(ids, texts, None, residuals, expected, template)

    def _write(self, run: _Run, every_lens: bool, folder: Path) -> None:
        folder.mkdir()
        for layer in self.layers:
            np.save(folder / f"{layer}.npy", run.residuals[:, layer + 1])
        for name in self.shipped.lens_names if every_lens else [self.shipped.default_lens]:
            lens = self._read(run, name)
            top_tokens = np.reshape(lens.ids, (len(run.ids), -1, GUESSES))[:, -1, 0].tolist()
            recording = Recording(
                ids=run.ids,
                texts=run.texts,
                finish=run.finish,
                guarded=_guarded(run.ids, top_tokens) if run.finish else [],
                template=run.template,
                highlight=0,
                readings={},
                lens=lens,
                labels={token: self.shipped.model.label(token) for token in sorted({*run.ids, *lens.ids})},
            )
            (folder / f"{name}.json").write_text(recording.model_dump_json(), encoding="utf-8")

    def _read(self, run: _Run, name: str) -> RecordedLens:
        lens, parts = self.shipped.lenses[name], []
        for start in range(0, len(run.ids), _POSITIONS_AT_ONCE):
            some = slice(start, start + _POSITIONS_AT_ONCE)
            found = self.shipped.model.readout(run.residuals[some], lens, GUESSES, track=run.chosen[some])
            tracked = (found.tracked_probs, found.tracked_scores, found.tracked_ranks)
            own = (array.diagonal(axis1=0, axis2=2).T for array in tracked)
            parts.append([found.ids, found.probs, found.scores, *own])
        ids, probs, scores, chosen_probs, chosen_scores, ranks = map(np.concatenate, zip(*parts, strict=True))

        def shown(probs: np.ndarray, scores: np.ndarray) -> list[float]:
            values = probs.astype(float).round(3)
            if not lens.probabilities:
                values[:, :-1] = scores[:, :-1].astype(float).round(1)
            return values.ravel().tolist()

        return RecordedLens(
            guesses=GUESSES,
            ids=ids.ravel().tolist(),
            values=shown(probs, scores),
            chosen_values=shown(chosen_probs, chosen_scores),
            chosen_ranks=ranks.ravel().tolist(),
        )


def check_prompts(
    shipped: ShippedModel, prompts: Mapping[str, str], reply_tokens: int, context_length: int
) -> None:
    """Refuses any of `prompts`, which go by their keys in site.toml, that leaves no room for its reply."""

    def count(_: Path) -> list[int]:
        return [len(shipped.original.encode(prompt)) for prompt in prompts.values()]

    inputs = [shipped.checkpoint.settings_digest, list(prompts.values()), code_digest(*MODEL_CODE)]
    for key, length in zip(prompts, run_stage("lengths", inputs, list[int], count).value, strict=True):
        if length + reply_tokens > context_length:
            raise SteerscopeError(
                f"{key} has {length} tokens and its reply needs {reply_tokens}, "
                f"but `context_length` is {context_length}. Shorten it."
            )


def _reply_run(reply: Reply, strength: float) -> _Run:
    finish = reply.steps[-1].finish
    if finish == "not_finite":
        raise SteerscopeError(f"At strength {strength:g} the model's activations are not finite numbers.")
    ids = [step.token for step in reply.steps]
    residuals = np.stack([step.residuals for step in reply.steps if step.residuals is not None])
    return _Run(ids, [step.text for step in reply.steps], finish, residuals, ids, [])


def _shared_ends(ids: list[int], *others: list[int]) -> list[int]:
    """The positions at the start and the end of `ids` whose tokens all the `others` have there too."""

    def shared(texts: list[list[int]]) -> int:
        return len(list(takewhile(lambda tokens: len(set(tokens)) == 1, zip(*texts, strict=False))))

    before, after = shared([ids, *others]), shared([text[::-1] for text in (ids, *others)])
    return [position for position in range(len(ids)) if not before <= position < len(ids) - after]


def _guarded(reply: list[int], top_tokens: list[int]) -> list[int]:
    """Where the model's top token was banned. The last level is the model's own in every lens."""
    guard, positions = LoopGuard(), []
    for position, (token, top) in enumerate(zip(reply, top_tokens, strict=True)):
        if top in guard.banned:
            positions.append(position)
        guard.record(token)
    return positions
