"""The thread that runs the model's decode loop. Requests hand it rows, and get each step as it is made."""

import asyncio
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from functools import partial

from steerscope.api import Model
from steerscope.backends.scheduling import fair_share
from steerscope.core import Row, Step
from steerscope.server.errors import ApiError, log_failure

FAILURES_TO_BE_UNHEALTHY = 3
QUIET_SECONDS = 0.005  # without a new request, after which a burst of them has ended
BURST_SECONDS = 0.25  # the longest wait for that


# A choice's number and its step, or the error that ends all choices.
Update = tuple[int, Step] | ApiError


class Job:
    """The rows of one request. Unless it is streamed, it sleeps until a row ends, which saves much time."""

    def __init__(self, rows: Sequence[Row], owner: str, streamed: bool) -> None:
        self.rows, self.owner = rows, owner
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


class Batcher:
    """`submit` and `release` belong to the event loop; only the thread touches the batch."""

    def __init__(self, model: Model, max_queued: int) -> None:
        self.open_rows = 0
        self._open_by_owner: Counter[str] = Counter()
        self._max_queued = max_queued
        self._batch = model.batch()
        self._choices: dict[int, tuple[Job, int]] = {}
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

    def submit(self, job: Job) -> None:
        """The rows must have passed `model.check`. Each `submit` that returns needs a `release`."""
        if not self._admits(job):
            raise ApiError(429, "overloaded", f"The server is full, with {self.open_rows} replies to write.")
        self.open_rows += len(job.rows)
        self._open_by_owner[job.owner] += len(job.rows)
        self._commands.put(partial(self._add, job))

    def release(self, job: Job) -> asyncio.Future[None]:
        """Stops whatever is left of the job. The future is done when its counts of tokens are final."""
        self.open_rows -= len(job.rows)
        self._open_by_owner -= Counter({job.owner: len(job.rows)})
        stopped = self._loop.create_future()
        if job.unfinished:
            self._commands.put(partial(self._cancel, job, stopped))
        else:
            stopped.set_result(None)
        return stopped

    def _admits(self, job: Job) -> bool:
        """A full queue refuses only the owners that already hold their share of it."""
        if not self._open_by_owner[job.owner] or self.open_rows + len(job.rows) <= self._max_queued:
            return True
        wants = self._open_by_owner + Counter({job.owner: len(job.rows)})
        return wants[job.owner] <= fair_share(self._max_queued, list(wants.values()))

    def _run(self) -> None:
        while True:
            resting = not self._batch
            while not (self._batch and self._commands.empty()):
                if (command := self._commands.get()) is None:
                    return
                command()
                if resting and self._batch:
                    self._await_burst()
                resting = not self._batch
            # One call for the whole step, because each one wakes the event loop.
            self._loop.call_soon_threadsafe(_deliver, self._step())

    def _await_burst(self) -> None:
        """A survey arrives all at once. Starting on its first request would only delay reading the rest."""
        deadline, seen = time.monotonic() + BURST_SECONDS, 0
        while self.open_rows > seen and time.monotonic() < deadline:
            seen = self.open_rows
            time.sleep(QUIET_SECONDS)

    def _add(self, job: Job) -> None:
        job.indices = [self._batch.add(row, job.owner) for row in job.rows]
        self._choices |= {index: (job, choice) for choice, index in enumerate(job.indices)}

    def _cancel(self, job: Job, stopped: asyncio.Future[None]) -> None:
        for index in job.indices:
            if self._choices.pop(index, None):
                job.prefilled = max(job.prefilled, self._batch.prefilled(index))
                self._batch.cancel(index)
        self._loop.call_soon_threadsafe(_resolve, stopped)

    def _step(self) -> list[tuple[Job, Update]]:
        try:
            steps = self._batch.step()
        except Exception as error:  # the batch has dropped every row, and can go on
            log_failure(error)
            self._failures += 1
            jobs = {job for job, _ in self._choices.values()}
            self._choices.clear()
            failure = f"The model failed ({type(error).__name__}). Try again."
            return [(job, ApiError(500, "server_error", failure)) for job in jobs]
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
