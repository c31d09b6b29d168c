"""Decides which rows each forward pass advances, so that no owner's work stalls another's.

- Compute: an owner owes the tokens of its last pass, and sits out while the others run as many.
- Rows and KV cache: each owner has a max-min fair share. Alone, it has all.
- An owner's long prompt is prefilled in chunks, between which others can start.
"""

from collections import deque
from collections.abc import Hashable
from itertools import islice
from typing import Generic, Protocol, TypeVar

from steerscope.backends.networks import HookWatch
from steerscope.backends.runner import Context, Feed, RunnerSource
from steerscope.backends.shares import fair_share

_HEADROOM = 32  # tokens that each running row may add before a newcomer's memory runs short


class Schedulable(Protocol):
    index: int
    """Lower for older rows."""
    context: Context

    def feed(self, chunk: int | None) -> Feed: ...


R = TypeVar("R", bound=Schedulable)


class _Queue(Generic[R]):
    """One owner's rows, oldest first."""

    def __init__(self) -> None:
        self.running: dict[int, R] = {}
        self.waiting: deque[R] = deque()
        self.waiting_tokens = 0
        self.cached_tokens = 0
        self.debt = 0

    def __len__(self) -> int:
        return len(self.running) + len(self.waiting)

    @property
    def committed_tokens(self) -> int:
        """The KV cache that its running rows will hold once their prefill is done."""
        return self.cached_tokens + sum(row.context.unfed for row in self.running.values())

    def next_fits(self, committed: int, share: int) -> bool:
        return committed + len(self.waiting[0].context.ids) + _HEADROOM * len(self.running) <= share


class Scheduler(Generic[R]):
    """Queues feeds on `runner`. A row's owner is its context's."""

    def __init__(self, backend: RunnerSource) -> None:
        self._watch = HookWatch(backend.network)
        self._hooked = self._watch.hooked()
        self.runner = backend.runner(self._hooked)
        self._backend = backend
        self._queues: dict[Hashable, _Queue[R]] = {}

    def add(self, row: R) -> None:
        queue = self._queues.setdefault(row.context.owner, _Queue())
        queue.waiting.append(row)
        queue.waiting_tokens += len(row.context.ids)

    def remove(self, row: R) -> None:
        queue = self._queues[row.context.owner]
        if row.index in queue.running:
            self._release(row)
        else:
            queue.waiting.remove(row)
            queue.waiting_tokens -= len(row.context.ids)
        if not queue:
            del self._queues[row.context.owner]

    def queue_pass(self) -> list[R]:
        """Returns the rows that were queued, in order. There is at least one, if any row is left."""
        self._follow_hooks()
        limits, queues = self._backend.limits, list(self._queues.values())
        rows = max(1, fair_share(limits.rows, [len(queue) for queue in queues]))
        memory = fair_share(
            limits.cached_tokens, [q.committed_tokens + q.waiting_tokens + _HEADROOM * len(q) for q in queues]
        )
        tokens = min(limits.pass_tokens, max(limits.pass_tokens // len(queues), limits.overhead_tokens))
        self._preempt(memory)
        oversize = self._next_to_exceed(memory)
        ready = [q for q in queues if q.running or q is oversize or q.next_fits(0, memory)]
        paid = max(limits.overhead_tokens, min(queue.debt for queue in ready))
        queued = []
        for queue in ready:
            queue.debt = max(0, queue.debt - paid)
            if not queue.debt:
                queued += self._queue_rows(queue, rows, tokens, memory)
        return queued

    def _queue_rows(self, queue: _Queue[R], rows: int, tokens: int, memory: int) -> list[R]:
        runner, queued = self.runner, []
        start, others = runner.queued_tokens, runner.cached_tokens - queue.cached_tokens

        def feed(row: R) -> None:
            # Rows without an owner have nobody to make way for, and a hook expects a whole prompt.
            in_chunks = (
                row.context.owner is not None and not self._hooked and self._backend.prefills_in_chunks
            )
            runner.queue(row.feed(min(self._backend.limits.chunk_tokens, tokens) if in_chunks else None))
            queued.append(row)

        for row in islice(queue.running.values(), rows):
            if row.context.unfed == 1 or runner.queued_tokens - start < tokens:
                feed(row)
        unfed = sum(row.context.unfed for row in queue.running.values())
        while queue.waiting and len(queue.running) < rows and runner.queued_tokens - start < tokens:
            if queue.running and not queue.next_fits(runner.cached_tokens - others + unfed, memory):
                break
            row = queue.waiting.popleft()
            queue.waiting_tokens -= len(row.context.ids)
            queue.running[row.index] = row
            feed(row)
            unfed += row.context.unfed
        queue.debt, queue.cached_tokens = runner.queued_tokens - start, runner.cached_tokens - others
        return queued

    def _preempt(self, share: int) -> None:
        """While memory is short, the newest row beyond a share gives up its KV cache, to catch up later."""
        queues = self._queues.values()
        while sum(queue.committed_tokens for queue in queues) > self._backend.limits.cached_tokens:
            beyond = [row for q in queues if q.committed_tokens > share for row in q.running.values()]
            if len(beyond) < 2:
                return
            self._pause(max(beyond, key=lambda row: row.index))

    def _follow_hooks(self) -> None:
        """A hook that the user adds takes effect at once. Once it is gone, rows finish as they began."""
        if (hooked := self._watch.hooked()) != self._hooked:
            running = [row for queue in self._queues.values() for row in queue.running.values()]
            if hooked or not running:
                for row in reversed(running):
                    self._pause(row)
                self.runner, self._hooked = self._backend.runner(hooked), hooked

    def _pause(self, row: R) -> None:
        self._release(row)
        queue = self._queues[row.context.owner]
        queue.waiting.appendleft(row)
        queue.waiting_tokens += len(row.context.ids)

    def _next_to_exceed(self, share: int) -> _Queue[R] | None:
        """One owner at a time may start a row that is larger than its share, or such a row never could."""
        queues = self._queues.values()
        idle = [queue for queue in queues if not queue.running]
        if not idle or any(queue.committed_tokens > share for queue in queues):
            return None
        return min(idle, key=lambda queue: queue.waiting[0].index)

    def _release(self, row: R) -> None:
        queue, before = self._queues[row.context.owner], self.runner.cached_tokens
        self.runner.release(queue.running.pop(row.index).context)
        queue.cached_tokens -= before - self.runner.cached_tokens
