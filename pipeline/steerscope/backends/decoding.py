"""The one decode loop. Rows join and leave between steps, each with its own intervention, seed and stop."""

from collections.abc import Callable, Hashable
from itertools import count

import numpy as np
import torch
from torch import Tensor

from steerscope.backends.protocol import TextRules
from steerscope.backends.runner import Context, Feed, Reading, RunnerSource
from steerscope.backends.sampling import Sampler, choose
from steerscope.backends.scheduling import Scheduler
from steerscope.backends.uploads import upload
from steerscope.core import Row, Site, Step
from steerscope.core.vectors import Floats


class LocalBatch:
    """A `protocol.Batch` in this process. It holds the prefix cache, so a server should keep one for good."""

    def __init__(self, backend: RunnerSource, text: TextRules, check: Callable[[Row], None]) -> None:
        self._backend, self._text, self._check = backend, text, check
        self._scheduler: Scheduler[_Running] = Scheduler(backend)
        self._indices = count()
        self._rows: dict[int, _Running] = {}

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def cached_tokens(self) -> int:
        return self._scheduler.runner.cached_tokens

    def add(self, row: Row, owner: Hashable = None) -> int:
        self._check(row)
        index = next(self._indices)
        self._rows[index] = _Running(index, row, self._backend.layers, self._text, owner)
        self._scheduler.add(self._rows[index])
        return index

    def prefilled(self, index: int) -> int:
        return self._rows[index].prefilled

    def cancel(self, index: int) -> None:
        if row := self._rows.pop(index, None):
            self._scheduler.remove(row)

    def step(self) -> list[Step]:
        try:
            return self._step() if len(self) else []
        except BaseException:
            self._rows.clear()
            self._scheduler = Scheduler(self._backend)  # the KV cache may be half written
            raise

    @torch.inference_mode()
    def _step(self) -> list[Step]:
        rows = self._scheduler.queue_pass()
        logits = self._scheduler.runner.run()
        assert logits is not None
        for row in rows:
            row.take_readings()
        prefilled = [(place, row) for place, row in enumerate(rows) if not row.context.unfed]
        choosing = {place: row for place, row in prefilled if row.last_step is None}
        if 0 < len(choosing) < len(rows):
            logits = logits.index_select(0, upload(np.array(list(choosing)), logits.device))
        choices = iter(_choose(logits[:, : self._text.token_count], [*choosing.values()]) if choosing else ())
        steps = [step for _, row in prefilled if (step := row.advance(row.last_step or next(choices)))]
        for step in steps:
            if step.finish:
                self.cancel(step.index)
        return steps


class _Running:
    def __init__(self, index: int, row: Row, layers: int, text: TextRules, owner: Hashable) -> None:
        self.index = index
        self.row = row
        self.context = Context(row.ids, len(row.ids), row.intervention, owner)
        self.prefilled = 0
        self.sampler = Sampler(row)
        self.last_step: Step | None = None
        """Held back for one more pass, so that a capture includes the last token."""
        self._end_ids = text.end_ids
        self._longest = min(len(row.ids) + row.max_tokens, text.context_length)
        self._text = text.detokeniser(row.stop)
        levels = map(Site.of_level, range(layers + 1)) if row.residuals else ()
        # What is read at each step: each reader's site, then the lens's levels.
        self._step_taps = [(site, False) for site in (*(r.site for r in row.readers.values()), *levels)]
        self._captured: list[Floats] = []
        self._captured_tokens = 0
        self._at_step: Reading | None = None
        self._capture: Reading | None = None

    def feed(self, chunk: int | None) -> Feed:
        spec, length = self.row.capture, len(self.context.ids)
        self._at_step = Reading([length - 1], self._step_taps) if self._step_taps else None
        self._capture = None
        if spec and (spec.source == "generation" or self._captured_tokens < len(self.row.ids)):
            stages = [spec.stage == "before_steering"] + [False] * self.row.capture_after
            taps = [(site, before) for before in stages for site in spec.sites]
            self._capture = Reading(range(self._captured_tokens, length), taps)
        return Feed(self.context, [*filter(None, (self._at_step, self._capture))], chunk)

    def take_readings(self) -> None:
        """Follows every pass that fed this row."""
        self.prefilled = max(self.prefilled, min(self.context.fed, len(self.row.ids)))
        if self._capture:
            self._captured.append(self._capture.values)
            self._captured_tokens += len(self._capture.values)

    def advance(self, step: Step) -> Step | None:
        """Completes a step that has only its token. Returns it, unless it must wait for another pass."""
        if self.last_step is None:
            self._accept(step)
        if not (step.finish and self.row.capture):
            return step
        if self.row.capture.source == "generation" and self._captured_tokens < len(self.context.ids):
            self.last_step = step
            return None
        captured = np.concatenate(self._captured) if self._captured[1:] else self._captured[0]
        layers = len(self.row.capture.layers)
        step.captured = captured[:, :layers]
        step.captured_after = captured[:, layers:] if self.row.capture_after else None
        return step

    def _accept(self, step: Step) -> None:
        if step.token < 0 or step.token in self._end_ids:
            step.finish = "not_finite" if step.token < 0 else "stop"
        else:
            self.context.ids.append(step.token)
            self.sampler.record(step.token)
            step.text = self._text.push(step.token)
            if self._text.stopped or len(self.context.ids) >= self._longest:
                step.finish = "stop" if self._text.stopped else "length"
        if step.finish:
            step.text += self._text.flush()
        if self._at_step:
            readers, [values] = self.row.readers, self._at_step.values
            step.readings = {name: float(readers[name](h)) for name, h in zip(readers, values, strict=False)}
            step.residuals = values[len(readers) :] if self.row.residuals else None


def _choose(logits: Tensor, rows: list[_Running]) -> list[Step]:
    chosen = choose(logits, [row.sampler for row in rows])
    tokens = torch.where(logits.amax(-1).isfinite(), chosen, -1).tolist()
    steps = [Step(row.index, token, "") for row, token in zip(rows, tokens, strict=True)]
    if asking := [
        place for place, row in enumerate(rows) if row.row.logprobs is not None and tokens[place] >= 0
    ]:
        logprobs = logits[asking].log_softmax(-1)
        best = logprobs.topk(min(max(rows[place].row.logprobs or 0 for place in asking), logits.shape[1]))
        own = logprobs.gather(1, chosen[asking, None])[:, 0]
        for place, logprob, ids, values in zip(
            asking, own.tolist(), best.indices.tolist(), best.values.tolist(), strict=True
        ):
            top = list(zip(ids, values, strict=True))[: rows[place].row.logprobs]
            steps[place].logprob, steps[place].top_logprobs = logprob, top
    return steps
