"""The one decode loop. Rows join and leave between steps, each with its own intervention, seed and stop."""

from collections.abc import Hashable
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from steerscope.backends.packed.passes import Context, Feed, Reading
from steerscope.backends.sampling import Sampler, choose
from steerscope.backends.scheduling import Scheduler
from steerscope.backends.uploads import upload
from steerscope.core.rows import Row, Step
from steerscope.core.vectors import Floats
from steerscope.model.text import ReplyText

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel


class Batch:
    """For one thread. It holds the prefix cache, so a server should keep one for as long as it runs."""

    def __init__(self, model: "LanguageModel") -> None:
        self._model = model
        self._scheduler: Scheduler[_Running] = Scheduler(model.engine)
        self._indices = count()
        self._rows: dict[int, _Running] = {}

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def cached_tokens(self) -> int:
        """How many tokens' keys and values the running rows hold."""
        return self._scheduler.runner.cached_tokens

    def add(self, row: Row, owner: Hashable = None) -> int:
        """Returns the index that the row's steps will carry.

        Owners, such as a server's keys, get fair shares of the model and have separate prefix caches.
        """
        self._model.check(row)
        index = next(self._indices)
        self._rows[index] = _Running(index, row, self._model, owner)
        self._scheduler.add(self._rows[index])
        return index

    def prefilled(self, index: int) -> int:
        """How many tokens of an unfinished row's prompt have been read."""
        return self._rows[index].prefilled

    def cancel(self, index: int) -> None:
        if row := self._rows.pop(index, None):
            self._scheduler.remove(row)

    def step(self) -> list[Step]:
        """Runs one forward pass, and returns the tokens that it chose. If it raises, all rows are dropped."""
        try:
            return self._step() if len(self) else []
        except BaseException:
            self._rows.clear()
            self._scheduler = Scheduler(self._model.engine)  # the KV cache may be half written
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
        choices = iter(
            _choose(logits[:, : self._model.token_count], [*choosing.values()]) if choosing else ()
        )
        steps = [step for _, row in prefilled if (step := row.advance(row.last_step or next(choices)))]
        for step in steps:
            if step.finish:
                self.cancel(step.index)
        return steps


class _Running:
    def __init__(self, index: int, row: Row, model: "LanguageModel", owner: Hashable) -> None:
        self.index = index
        self.row = row
        self.context = Context(row.ids, len(row.ids), row.intervention, owner)
        self.prefilled = 0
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

    def feed(self, chunk: int | None) -> Feed:
        spec = self.row.capture
        self._lens = Reading(len(self.context.ids) - 1, self._all_levels) if self.row.residuals else None
        self._capture = None
        if spec and (spec.source == "generation" or self._captured_tokens < len(self.row.ids)):
            levels = [layer + 1 for layer in spec.layers]
            self._capture = Reading(self._captured_tokens, levels, spec.stage == "before_steering")
        # Logits even where no token is chosen, so that every layer runs and fills the KV cache.
        return Feed(self.context, True, [*filter(None, (self._lens, self._capture))], chunk)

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
