"""The one thread that runs the model.

Chats hand it rows, and get each step as it is made. Analyses hand it a generator, which it advances between
decode steps. Each owner with analyses gets as much of the thread's time as each owner with rows.
"""

import asyncio
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

from steerscope.api import Model
from steerscope.backends.shares import fair_share
from steerscope.core import Row, Step
from steerscope.errors import SteerscopeError
from steerscope.methods.steps import Steps
from steerscope.server.errors import ApiError, log_failure
from steerscope.server.turns import Turns

FAILURES_TO_BE_UNHEALTHY = 3
QUIET_SECONDS = 0.005  # without a new request, after which a burst of them has ended
BURST_SECONDS = 0.25  # the longest wait for that


# A choice's number and its step, or the error that ends all choices.
Update = tuple[int, Step] | ApiError


class Job:
    """The rows of one request. Unless it is streamed, it sleeps until a row ends, which saves much time."""

    def __init__(self, rows: Sequence[Row], owner: str, streamed: bool) -> None:
        self.rows, self.owner, self.size = rows, owner, len(rows)
        self.indices: list[int] = []
        self.prefilled = 0
        """The tokens of the prompt that were read. Final once the job has been released."""
        self.generated = 0
        self.unfinished = len(rows)
        self._streamed = streamed
        self._updates: deque[Update] = deque()
        self._woken = asyncio.Event()

    def give(self, update: Update) -> None:
        self._updates.append(update)
        if not isinstance(update, ApiError):
            self.prefilled = len(self.rows[0].ids)
            self.generated += 1
            self.unfinished -= update[1].finish is not None
        if self._streamed or isinstance(update, ApiError) or update[1].finish:
            self._woken.set()

    async def take(self) -> Update:
        if not self._updates:
            self._woken.clear()
            await self._woken.wait()
        return self._updates.popleft()


class SlicedJob:
    """An analysis. It counts as one row in the queue, and an owner's analyses run one after another."""

    size = 1

    def __init__(self, steps: Steps[Any], owner: str) -> None:
        self.steps, self.owner = steps, owner
        self.computed = 0
        """Tokens. Final once the job has been released."""
        self.outcome: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        """What the generator returned, or an `ApiError`."""

    @property
    def unfinished(self) -> bool:
        return not self.outcome.done()


class Batcher:
    """`submit` and `release` belong to the event loop; only the thread touches the batch."""

    def __init__(self, model: Model, max_queued: int) -> None:
        self.open_rows = 0
        self._open_by_owner: Counter[str] = Counter()
        self._max_queued = max_queued
        self._batch = model.batch()
        self._choices: dict[int, tuple[Job, int]] = {}
        self._sliced: dict[Hashable, deque[SlicedJob]] = {}
        self._turns = Turns()
        self._commands: queue.SimpleQueue[partial[None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="decode", daemon=True)
        self._failures = 0

    @property
    def healthy(self) -> bool:
        return self._thread.is_alive() and self._failures < FAILURES_TO_BE_UNHEALTHY

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread.start()

    def stop(self) -> None:
        self._commands.put(None)
        self._thread.join()

    def submit(self, job: Job | SlicedJob) -> None:
        """The rows must have passed `model.check`. Each `submit` that returns needs a `release`."""
        if not self._admits(job):
            raise ApiError(429, "overloaded", f"The server is full, with {self.open_rows} replies to write.")
        self.open_rows += job.size
        self._open_by_owner[job.owner] += job.size
        self._commands.put(partial(self._add, job))

    def release(self, job: Job | SlicedJob) -> asyncio.Future[None]:
        """Stops whatever is left of the job. The future is done when its counts of tokens are final."""
        self.open_rows -= job.size
        self._open_by_owner -= Counter({job.owner: job.size})
        stopped = self._loop.create_future()
        if job.unfinished:
            self._commands.put(partial(self._cancel, job, stopped))
        else:
            stopped.set_result(None)
        return stopped

    def _admits(self, job: Job | SlicedJob) -> bool:
        """A full queue refuses only the owners that already hold their share of it."""
        if not self._open_by_owner[job.owner] or self.open_rows + job.size <= self._max_queued:
            return True
        wants = self._open_by_owner + Counter({job.owner: job.size})
        return wants[job.owner] <= fair_share(self._max_queued, list(wants.values()))

    @property
    def _busy(self) -> bool:
        return bool(self._batch or self._sliced)

    def _run(self) -> None:
        while True:
            while not (self._busy and self._commands.empty()):
                resting = not self._busy
                if (command := self._commands.get()) is None:
                    return
                command()
                if resting and self._batch:
                    self._await_burst()
            if self._sliced:
                self._take_turn()
            else:
                self._decode()

    def _take_turn(self) -> None:
        # None stands for the batch, whose scheduler shares its time between the owners of its rows.
        owners = {job.owner for job, _ in self._choices.values()}
        weights: dict[Hashable, int] = {None: len(owners)} if owners else {}
        with self._turns.next(weights | dict.fromkeys(self._sliced, 1)) as owner:
            if owner is None:
                self._decode()
            else:
                self._advance(self._sliced[owner][0])

    def _decode(self) -> None:
        # One call for the whole step, because each one wakes the event loop.
        self._loop.call_soon_threadsafe(_deliver, self._step())

    def _advance(self, job: SlicedJob) -> None:
        try:
            job.computed += next(job.steps)
            return
        except StopIteration as end:
            outcome, self._failures = end.value, 0
        except Exception as error:
            outcome = ApiError.of(error) if isinstance(error, SteerscopeError) else self._failed(error)
        self._drop(job)
        self._loop.call_soon_threadsafe(job.outcome.set_result, outcome)

    def _drop(self, job: SlicedJob) -> None:
        job.steps.close()
        if job in (waiting := self._sliced.get(job.owner, deque())):
            waiting.remove(job)
            if not waiting:
                del self._sliced[job.owner]

    def _failed(self, error: Exception) -> ApiError:
        log_failure(error)
        self._failures += 1
        return ApiError(500, "server_error", f"The model failed ({type(error).__name__}). Try again.")

    def _await_burst(self) -> None:
        """A survey arrives all at once. Starting on its first request would only delay reading the rest."""
        deadline, seen = time.monotonic() + BURST_SECONDS, 0
        while self.open_rows > seen and time.monotonic() < deadline:
            seen = self.open_rows
            time.sleep(QUIET_SECONDS)

    def _add(self, job: Job | SlicedJob) -> None:
        if isinstance(job, SlicedJob):
            self._sliced.setdefault(job.owner, deque()).append(job)
            return
        job.indices = [self._batch.add(row, job.owner) for row in job.rows]
        self._choices |= {index: (job, choice) for choice, index in enumerate(job.indices)}

    def _cancel(self, job: Job | SlicedJob, stopped: asyncio.Future[None]) -> None:
        if isinstance(job, SlicedJob):
            self._drop(job)
        else:
            for index in job.indices:
                if self._choices.pop(index, None):
                    job.prefilled = max(job.prefilled, self._batch.prefilled(index))
                    self._batch.cancel(index)
        self._loop.call_soon_threadsafe(_resolve, stopped)

    def _step(self) -> list[tuple[Job, Update]]:
        try:
            steps = self._batch.step()
        except Exception as error:  # the batch has dropped every row, and can go on
            failure, jobs = self._failed(error), {job for job, _ in self._choices.values()}
            self._choices.clear()
            return [(job, failure) for job in jobs]
        self._failures = 0
        updates: list[tuple[Job, Update]] = []
        for step in steps:
            job, choice = self._choices.pop(step.index) if step.finish else self._choices[step.index]
            updates.append((job, (choice, step)))
        return updates


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.cancelled():
        future.set_result(None)


def _deliver(updates: list[tuple[Job, Update]]) -> None:
    for job, item in updates:
        job.give(item)
