"""The one decode loop. Rows join and leave between steps, each with its own intervention, seed and stop."""

from collections import deque
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from steerscope.model.passes import Context, Feed, Reading
from steerscope.model.rows import Row, Step
from steerscope.model.sampling import Sampler, choose
from steerscope.model.text import ReplyText
from steerscope.steering.vectors import Floats

if TYPE_CHECKING:
    from steerscope.model.model import Model

_HEADROOM = 32  # tokens that each running row may add before a newcomer's memory runs short


class Batch:
    """For one thread. It remembers recent prompts, so a server should keep one for as long as it runs."""

    def __init__(self, model: "Model") -> None:
        self._model = model
        self._runner = model.engine.runner(decoding=True)
        self._indices = count()
        self._waiting: deque[_Running] = deque()
        self._running: dict[int, _Running] = {}

    def __len__(self) -> int:
        return len(self._waiting) + len(self._running)

    @property
    def cached_tokens(self) -> int:
        """How many tokens' keys and values the running rows hold."""
        return self._runner.cached_tokens

    def add(self, row: Row) -> int:
        """Returns the index that the row's steps will carry."""
        self._model.check(row)
        self._waiting.append(_Running(next(self._indices), row, self._model))
        return self._waiting[-1].index

    def cancel(self, index: int) -> None:
        if index in self._running:
            self._runner.release(self._running.pop(index).context)
        else:
            self._waiting = deque(row for row in self._waiting if row.index != index)

    def step(self) -> list[Step]:
        """Advances every row that fits by one token. If it raises, all rows are dropped."""
        try:
            return self._step() if len(self) else []
        except BaseException:
            self._waiting.clear()
            self._running.clear()
            self._runner = self._model.engine.runner(decoding=True)  # its cache may be half written
            raise

    @torch.inference_mode()
    def _step(self) -> list[Step]:
        self._queue_rows()
        rows = list(self._running.values())
        logits = self._runner.run()
        choosing = [row for row in rows if row.last_step is None]
        choices = iter(() if logits is None else _choose(logits[:, : self._model.token_count], choosing))
        steps = [step for row in rows if (step := row.advance(row.last_step or next(choices)))]
        for step in steps:
            if step.finish:
                self.cancel(step.index)
        return steps

    def _queue_rows(self) -> None:
        runner, limits = self._runner, self._model.engine.limits
        while len(self._running) > 1 and runner.cached_tokens + len(self._running) > limits.cached_tokens:
            _, newest = self._running.popitem()  # it gives up its memory now, and catches up later
            runner.release(newest.context)
            self._waiting.appendleft(newest)
        for row in self._running.values():
            runner.queue(row.feed())
        while (
            self._waiting and len(self._running) < limits.rows and runner.queued_tokens < limits.pass_tokens
        ):
            needed = len(self._waiting[0].context.ids) + _HEADROOM * len(self._running)
            if self._running and runner.cached_tokens + needed > limits.cached_tokens:
                break
            row = self._waiting.popleft()
            self._running[row.index] = row
            runner.queue(row.feed())


class _Running:
    def __init__(self, index: int, row: Row, model: "Model") -> None:
        self.index = index
        self.row = row
        self.context = Context(row.ids, len(row.ids), row.intervention)
        self.sampler = Sampler(row)
        self.last_step: Step | None = None
        """Held back for one more pass, so that a capture includes the last token."""
        self._end_ids = model.end_ids
        self._all_levels = range(model.engine.layers + 1)
        self._longest = min(len(row.ids) + row.max_tokens, model.context_length)
        self._text = ReplyText(model.vocabulary, row.stop)
        self._captured: list[Floats] = []
        self._captured_tokens = 0
        self._lens: Reading | None = None
        self._capture: Reading | None = None

    def feed(self) -> Feed:
        spec = self.row.capture
        self._lens = Reading(len(self.context.ids) - 1, self._all_levels) if self.row.residuals else None
        self._capture = None
        if spec and (spec.source == "generation" or not self._captured):
            levels = [layer + 1 for layer in spec.layers]
            self._capture = Reading(self._captured_tokens, levels, spec.stage == "before_steering")
        return Feed(self.context, self.last_step is None, [*filter(None, (self._lens, self._capture))])

    def advance(self, step: Step) -> Step | None:
        """Completes a step that has only its token. Returns it, unless it must wait for another pass."""
        if self._capture:
            self._captured.append(self._capture.values)
            self._captured_tokens += len(self._capture.values)
        if self.last_step is None:
            self._accept(step)
        if not (step.finish and self.row.capture):
            return step
        if self.row.capture.source == "generation" and self._captured_tokens < len(self.context.ids):
            self.last_step = step
            return None
        step.captured = np.concatenate(self._captured) if self._captured[1:] else self._captured[0]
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
        if self._lens:
            step.residuals = self._lens.values[0]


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
