"""One chat request, from its checks to its bill. Streamed or whole, a reply is made from these steps."""

import asyncio
import hashlib
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

from steerscope.core import Row, Step
from steerscope.core.rows import Reply
from steerscope.protocol import CaptureReference, ChoiceRecord, ReplyReadings, ReplyRecord
from steerscope.server.batcher import Job
from steerscope.server.billing import Bill
from steerscope.server.chat_request import ChatRequest
from steerscope.server.errors import CLIENT_LEFT, ApiError
from steerscope.server.keys import LOCAL, Key
from steerscope.server.observer import Observer, check_finite
from steerscope.server.prompts import encode_within
from steerscope.server.service import Service
from steerscope.server.settings import MAX_CAPTURE_BYTES, MAX_LISTED_VALUES
from steerscope.server.store import StorageError

SEED_BITS = 48  # survives JavaScript's and spreadsheets' numbers


@dataclass
class Choice:
    record: ChoiceRecord
    steps: list[Step] = field(default_factory=list)


class Completion:
    """The constructor does blocking I/O: it reads the store, and tokenises."""

    def __init__(self, service: Service, request: ChatRequest, key: Key) -> None:
        self.request, self._service, self._key = request, service, key
        self._artifacts, self._bill = service.accounts.artifacts(key), Bill(service, key)
        named = service.conditions.find(request.model, self._artifacts)
        self.prepared = service.conditions.extended(named, request.intervention, request.readers)
        self._messages = [message.plain() for message in request.messages]
        self._seed = secrets.randbits(SEED_BITS) if request.seed is None else request.seed
        self.choices = [
            Choice(ChoiceRecord(seed=_choice_seed(self._seed, index))) for index in range(request.n)
        ]
        self._row = self._checked_row()
        self._observer = (
            Observer(service.model, self.prepared, self._messages, self._row.ids)
            if self.prepared.reads
            else None
        )

    @property
    def usage(self) -> dict[str, int]:
        prompt, completion = len(self._row.ids), sum(len(choice.steps) for choice in self.choices)
        return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}

    @property
    def record(self) -> ReplyRecord:
        return ReplyRecord(
            **self._service.provenance,
            **self.prepared.description,
            capture=self.prepared.reads,
            seed=self._seed,
            chat_template_kwargs=self.request.chat_template_kwargs,
            choices=[choice.record for choice in self.choices],
        )

    async def steps(self, client_left: Callable[[], Awaitable[None]]) -> AsyncGenerator[tuple[int, Step]]:
        """Yields (choice, step). By a choice's last step its capture is stored; by the end, all is billed."""
        async with self._storage() as storable:
            job = await self._submit(storable)
            watch, charged = asyncio.create_task(_stop_when(client_left, job)), True
            try:
                unfinished = len(job.rows)
                while unfinished:
                    if isinstance(item := await job.take(), ApiError):
                        charged = item.status == CLIENT_LEFT  # otherwise the model failed
                        raise item
                    index, step = item
                    await self._accept(self.choices[index], step)
                    unfinished -= step.finish is not None
                    yield item
            except StorageError:
                charged = False
                raise
            finally:
                watch.cancel()
                # Shielded, so that it is written even if this task is cancelled because the client left.
                await asyncio.shield(self._settle(job, charged))

    @asynccontextmanager
    async def _storage(self) -> AsyncIterator[int]:
        """Holds room for the captures, and yields how many tokens each choice may then have."""
        store, longest, count = self._service.store, self._row.max_tokens, len(self.choices)
        if not (self._observer and self.prepared.condition.capture):
            yield longest
            return
        fixed, each_token = self._observer.capture_bytes
        most = count * (fixed + each_token * longest)
        least = most if self.request.reply_limit else count * (fixed + each_token)
        quota = self._key.storage_quota
        if store.failing:  # the check then writes a file
            await asyncio.to_thread(store.check_room, least)
        else:
            store.check_room(least)
        if quota is not None and self._artifacts.needs_refresh(most, quota):
            await asyncio.to_thread(self._artifacts.refresh, most, quota)
        reserved = self._artifacts.reserve(least, most, quota)
        try:
            yield (reserved // count - fixed) // each_token if each_token else longest
        finally:
            self._artifacts.release(reserved)

    async def _submit(self, longest: int) -> Job:
        prompt, count = len(self._row.ids), len(self.choices)
        most = prompt + count * longest
        reserved = await self._bill.reserve(most if self.request.reply_limit else prompt + count, most)
        try:
            max_tokens = (reserved - prompt) // count
            rows = [replace(self._row, seed=c.record.seed, max_tokens=max_tokens) for c in self.choices]
            if max_tokens < self._row.max_tokens:  # a quota may have put a captured position out of reach
                self._service.model.check(rows[0])
            job = Job(rows, self._key.name, self.request.stream)
            self._service.batcher.submit(job)
        except BaseException:
            self._bill.cancel()
            raise
        return job

    async def _settle(self, job: Job, charged: bool) -> None:
        """Charges the work that was done, whether or not the client stayed for it."""
        await self._service.batcher.release(job)
        await self._bill.settle(*((job.prefilled, job.generated) if charged else (0, 0)))

    async def _accept(self, choice: Choice, step: Step) -> None:
        choice.steps.append(step)
        if step.finish == "not_finite":
            raise ApiError(400, "not_finite", "The model's activations overflowed. Use a lower strength.")
        check_finite(step.readings.values())
        if step.finish and self.prepared.readers:
            reply = Reply(choice.steps)
            tokens = list(map(self._service.model.label, reply.ids))
            choice.record.readings = ReplyReadings(ids=reply.ids, tokens=tokens, values=reply.readings)
        if step.finish and self._observer:
            await asyncio.to_thread(self._observe, self._observer, choice)

    def _observe(self, observer: Observer, choice: Choice) -> None:
        reply = Reply(choice.steps)
        observer.score(reply, choice.record)
        if self.prepared.condition.capture:
            # Without keys, the id is all that keeps others from a capture.
            data = observer.capture_file(reply, unguessable=self._key is LOCAL)
            reference = CaptureReference(id=hashlib.sha256(data).hexdigest(), bytes=len(data))
            self._artifacts.put("captures", reference.id, data)
            choice.record.capture = reference

    def _checked_row(self) -> Row:
        request, model = self.request, self._service.model
        ids = encode_within(
            model.context_length - 1, "messages", model, self._messages, request.chat_template_kwargs
        )
        room = min(model.context_length - len(ids), self._room_to_capture(len(ids)), self._room_to_list())
        row = Row(
            ids,
            self.prepared.condition.intervention,
            max_tokens=min(request.reply_limit or room, room),
            logprobs=request.top_logprobs if request.logprobs else None,
            capture=self.prepared.reads,
            capture_after=self.prepared.scores_earlier_capture,
            readers=self.prepared.readers,
            **request.sampling(),
        )
        model.check(row)
        return row

    def _room_to_list(self) -> int:
        """The longest reply whose log-probabilities and readings stay within the limit."""
        request = self.request
        if not (each_token := request.logprobs + request.top_logprobs + len(self.prepared.readers)):
            return self._service.model.context_length
        tokens = MAX_LISTED_VALUES // (request.n * each_token)
        if (request.reply_limit or 1) > tokens:
            message = f"A request may have {MAX_LISTED_VALUES:,} log-probabilities and readings"
            raise ApiError(
                400, "invalid_value", f"{message}, which here is {tokens} tokens.", "max_completion_tokens"
            )
        return tokens

    def _room_to_capture(self, prompt_tokens: int) -> int:
        """The longest reply whose residuals, held until it ends, stay within the limit."""
        spec, model = self.prepared.reads, self._service.model
        if spec is None:
            return model.context_length
        tokens = MAX_CAPTURE_BYTES // (4 * model.identity.hidden_size * len(spec.layers) * self.request.n)
        reads_reply = spec.source == "generation"
        if (needed := prompt_tokens + reads_reply * (self.request.reply_limit or 1)) > tokens:
            raise ApiError(
                400,
                "capture_too_large",
                f"This capture would read {needed} tokens, and the limit of {MAX_CAPTURE_BYTES >> 20} MiB "
                f"allows {tokens}. Use fewer layers, tokens or choices.",
            )
        return tokens - prompt_tokens if reads_reply else model.context_length


async def _stop_when(client_left: Callable[[], Awaitable[None]], job: Job) -> None:
    await client_left()
    job.give(ApiError(CLIENT_LEFT, "client_left", "The client has left."))


def _choice_seed(seed: int, index: int) -> int:
    """The first choice has the request's own seed, so any choice can be repeated alone from its record."""
    if index == 0:
        return seed
    return int.from_bytes(hashlib.sha256(f"{seed}/{index}".encode()).digest()[: SEED_BITS // 8])
