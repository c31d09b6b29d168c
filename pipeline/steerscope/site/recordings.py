"""Real runs of the shipped weights, which fill the page before anything large is downloaded."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from steerscope import progress
from steerscope.backends.loop_guard import REPEAT_LIMITS, LoopGuard
from steerscope.core import Direction, Intervention
from steerscope.errors import SteerscopeError
from steerscope.methods.lenses.tuned import TunedLens
from steerscope.site.cache import Stage, digest, run_stage
from steerscope.site.manifest import Decoding, RecordedLens, RecordedRun, Recording, Slider, SliderSide
from steerscope.site.shipped import MODEL_CODE, ShippedModel
from steerscope.source import code_digest

if TYPE_CHECKING:
    from steerscope.core import Step

DECODING = Decoding(max_tokens=96, repeat_limits=REPEAT_LIMITS.tolist())
# The page opens on two recordings, and its first view may cost 250 KB in all.
REPLY_TOKENS = 40
DRAFT_REPLY_TOKENS = 24
GUESSES = 10
DECIMALS = 3

Runs = list[list[RecordedRun]]
"""For each example."""


@dataclass(frozen=True)
class _Run:
    """One run, before it is read through a lens."""

    strength: float
    ids: list[int]
    texts: list[str]
    finish: Literal["stop", "length"] | None
    residuals: np.ndarray


@dataclass(frozen=True)
class ExampleRecorder:
    """Reading the lens costs several times the reply, so only the first example is recorded in full."""

    shipped: ShippedModel
    examples: list[str]
    reply_tokens: int

    def check_examples(self, context_length: int) -> None:
        """Refuses an example that leaves no room for its reply within `context_length`."""

        def count(_: Path) -> list[int]:
            return [len(self.shipped.original.encode(example)) for example in self.examples]

        inputs = [self.shipped.checkpoint.settings_digest, self.examples, code_digest(*MODEL_CODE)]
        for number, length in enumerate(run_stage("lengths", inputs, list[int], count).value, 1):
            if length + self.reply_tokens > context_length:
                raise SteerscopeError(
                    f"`examples` number {number} has {length} tokens and its reply needs "
                    f"{self.reply_tokens}, but `context_length` is {context_length}. Shorten it."
                )

    def unsteered(self) -> Stage[Runs]:
        """Each example's prompt, and then its reply."""

        def make(folder: Path) -> Runs:
            replies = self._replies([(example, 0.0, Intervention()) for example in self.examples])
            return [
                [self._write(run, folder, every_lens=True) for run in (self._prompt(example), reply)]
                for example, reply in zip(
                    progress.track(self.examples, "Reading the lens"), replies, strict=True
                )
            ]

        return run_stage("recordings", self._inputs, Runs, make, "Recorded the examples")

    def steered(self, slider: Slider, direction: Direction) -> Stage[Runs]:
        """Each example's replies at some strengths of `slider`, whose vectors are `direction`."""

        def make(folder: Path) -> Runs:
            replies = self._replies([(self.examples[i], s, direction.steer(s)) for i, s in wanted])
            runs: Runs = [[] for _ in self.examples]
            for (index, _), run in zip(progress.track(wanted, "Reading the lens"), replies, strict=True):
                runs[index].append(self._write(run, folder, every_lens=index == 0))
            return runs

        wanted = [(i, strength) for i in range(len(self.examples)) for strength in _strengths(slider, i == 0)]
        inputs = [self._inputs, direction.steer(1).digest, direction.steer(-1).digest, wanted]
        return run_stage("recordings", inputs, Runs, make, f"Recorded the {slider.name} slider")

    @property
    def _inputs(self) -> list[object]:
        settings = [self.examples, self.reply_tokens]
        code = code_digest("site/recordings.py", "site/manifest.py")
        return [self.shipped.key, self.shipped.lens_stage.value.sha256, settings, code]

    def _prompt(self, example: str) -> _Run:
        from steerscope.model.text import ReplyText

        model = self.shipped.model
        ids, text = model.encode(example), ReplyText(model.vocabulary)
        texts = [model.label(i) if i in model.vocabulary.special_ids else text.push(i) for i in ids]
        return _Run(0.0, ids, texts, None, model.residuals([ids])[0])

    def _replies(self, requests: Sequence[tuple[str, float, Intervention]]) -> list[_Run]:
        from steerscope.core import Row

        model = self.shipped.model
        rows = [
            Row(model.encode(prompt), steering, self.reply_tokens, residuals=True)
            for prompt, _, steering in requests
        ]
        steps: dict[int, list[Step]] = defaultdict(list)
        with progress.bar("Recording replies", len(rows)) as advance:
            for step in model.stream(rows):
                steps[step.index].append(step)
                advance(step.finish is not None)
        return [_run_of(strength, steps[index]) for index, (_, strength, _) in enumerate(requests)]

    def _write(self, run: _Run, folder: Path, every_lens: bool) -> RecordedRun:
        lenses = self.shipped.lenses if every_lens else {}
        return RecordedRun(
            strength=run.strength,
            path=self._write_through(None, run, folder),
            lens_paths={name: self._write_through(lens, run, folder) for name, lens in lenses.items()},
        )

    def _write_through(self, lens: TunedLens | None, run: _Run, folder: Path) -> str:
        model = self.shipped.model
        ids, probabilities = model.readout(run.residuals, tuned=lens, top=GUESSES)
        guessed = ids.ravel().tolist()
        recording = Recording(
            ids=run.ids,
            texts=run.texts,
            finish=run.finish,
            guarded=_guarded(run.ids, ids[:, -1, 0].tolist()) if run.finish else [],
            lens=RecordedLens(
                ids=guessed, probs=probabilities.astype(float).round(DECIMALS).ravel().tolist()
            ),
            labels={token: model.label(token) for token in sorted({*run.ids, *guessed})},
        )
        content = recording.model_dump_json().encode()
        path = f"recordings/{digest(content)[:12]}.json"
        (folder / "public/recordings").mkdir(exist_ok=True)
        (folder / "public" / path).write_bytes(content)
        return path


def _run_of(strength: float, steps: "list[Step]") -> _Run:
    finish = steps[-1].finish
    if finish == "not_finite":
        raise SteerscopeError(f"At strength {strength:g} the model's activations are not finite numbers.")
    residuals = np.stack([step.residuals for step in steps if step.residuals is not None])
    return _Run(strength, [step.token for step in steps], [step.text for step in steps], finish, residuals)


def _guarded(reply: list[int], top_tokens: list[int]) -> list[int]:
    """Where the model's top token was banned. The last level is the model's own in every lens."""
    guard, positions = LoopGuard(), []
    for position, (token, top) in enumerate(zip(reply, top_tokens, strict=True)):
        if top in guard.banned:
            positions.append(position)
        guard.record(token)
    return positions


def _strengths(slider: Slider, in_full: bool) -> list[float]:
    """On each side: the end of the usable range, so that a first move shows the side, and the end of the
    track. In full, also halfway between them."""

    def stops(side: SliderSide, usable: float) -> list[float]:
        end = usable or side.coherent or round(side.limit * 0.6, 6)
        return [end, float(f"{(end + side.limit) / 2:.2g}"), side.limit] if in_full else [end, side.limit]

    low, high = slider.usable or (0.0, 0.0)
    return sorted({*stops(slider.low, low), *stops(slider.high, high)} - {0.0})
