"""One chat request, from its checks to its bill. Streamed or whole, a reply is made from these steps."""

import asyncio
import hashlib
import json
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

from steerscope.core import Row, Step
from steerscope.core.rows import Reply
from steerscope.protocol import CaptureReference, ChoiceRecord, Record
from steerscope.server.batcher import Job
from steerscope.server.chat_request import ChatRequest
from steerscope.server.errors import CLIENT_LEFT, ApiError, log
from steerscope.server.keys import LOCAL, Key
from steerscope.server.observer import Observer
from steerscope.server.service import Service
from steerscope.server.settings import MAX_CAPTURE_BYTES, MAX_CHARACTERS_PER_TOKEN, MAX_LOGPROBS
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
        self._artifacts, self._ledger = service.accounts.artifacts(key), service.accounts.ledger(key)
        self.prepared = service.conditions.find(request.model, self._artifacts)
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
    def record(self) -> Record:
        service = self._service
        return Record(
            **self.prepared.description,
            seed=self._seed,
            weights=service.model.identity,
            precision=service.capabilities.precision,
            hardware=service.capabilities.hardware,
            versions=service.versions,
            replica=service.replica,
            chat_template_kwargs=self.request.chat_template_kwargs,
            choices=[choice.record for choice in self.choices],
        )

    async def steps(self, client_left: Callable[[], Awaitable[None]]) -> AsyncGenerator[tuple[int, Step]]:
        """Yields (choice, step). By a choice's last step its capture is stored; by the end, all is billed."""
        async with self._storage() as storable:
            job, reserved = await self._submit(storable)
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
                await asyncio.shield(self._bill(job, reserved, charged))

    @asynccontextmanager
    async def _storage(self) -> AsyncIterator[int]:
        """Holds room for the captures, and yields how many tokens each choice may then have."""
        store, longest, count = self._service.store, self._row.max_tokens, len(self.choices)
        if not (self._observer and self.prepared.condition.capture):
            if store.failing and self._key is not LOCAL:  # the bill is an empty file
                await asyncio.to_thread(store.check_room, 0)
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

    async def _submit(self, longest: int) -> tuple[Job, int]:
        """Returns the running job, and the tokens of the key's quota that it holds."""
        prompt, count, quota = len(self._row.ids), len(self.choices), self._key.token_quota
        if quota is not None:
            await asyncio.to_thread(self._ledger.refresh)
        most = prompt + count * longest
        reserved = self._ledger.reserve(most if self.request.reply_limit else prompt + count, most, quota)
        try:
            max_tokens = (reserved - prompt) // count
            rows = [replace(self._row, seed=c.record.seed, max_tokens=max_tokens) for c in self.choices]
            if max_tokens < self._row.max_tokens:  # a quota may have put a captured position out of reach
                self._service.model.check(rows[0])
            job = Job(rows, self._key.name, self.request.stream)
            self._service.batcher.submit(job)
        except BaseException:
            self._ledger.settle(reserved, 0)
            raise
        return job, reserved

    async def _bill(self, job: Job, reserved: int, charged: bool) -> None:
        """Charges the work that was done, whether or not the client stayed for it."""
        await self._service.batcher.release(job)
        prompt, completion = (job.prefilled, job.generated) if charged else (0, 0)
        self._service.metrics.count_tokens(prompt, completion)
        self._ledger.settle(reserved, prompt + completion)
        if self._key is not LOCAL:
            try:
                await asyncio.to_thread(self._ledger.write)
            except StorageError as error:  # the reply is sound, and the next write will include its tokens
                log.error("%s", error)

    async def _accept(self, choice: Choice, step: Step) -> None:
        choice.steps.append(step)
        if step.finish == "not_finite":
            raise ApiError(400, "not_finite", "The model's activations overflowed. Use a lower strength.")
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
        ids = self._prompt_ids()
        room = min(
            model.context_length - len(ids), self._room_to_capture(len(ids)), self._room_for_logprobs()
        )
        row = Row(
            ids,
            self.prepared.condition.intervention,
            max_tokens=min(request.reply_limit or room, room),
            logprobs=request.top_logprobs if request.logprobs else None,
            capture=self.prepared.reads,
            **request.sampling(),
        )
        model.check(row)
        return row

    def _prompt_ids(self) -> list[int]:
        context, options = self._service.model.context_length, self.request.chat_template_kwargs
        characters = sum(len(message["content"]) + len(message.get("name", "")) for message in self._messages)
        characters += len(json.dumps(options, ensure_ascii=False)) if options else 0
        if characters > MAX_CHARACTERS_PER_TOKEN * context:  # too long to be worth tokenising
            size = f"{characters} characters"
        elif len(ids := self._service.model.encode(self._messages, template_options=options)) >= context:
            size = f"{len(ids)} tokens"
        else:
            return ids
        message = f"The messages have {size}, and the limit is {context - 1} tokens. Shorten them."
        raise ApiError(400, "context_length_exceeded", message, "messages")

    def _room_for_logprobs(self) -> int:
        request = self.request
        if not request.logprobs:
            return self._service.model.context_length
        tokens = MAX_LOGPROBS // (request.n * (1 + request.top_logprobs))
        if (request.reply_limit or 1) > tokens:
            message = f"A request may have {MAX_LOGPROBS:,} log-probabilities, which here is {tokens} tokens."
            raise ApiError(400, "invalid_value", message, "max_completion_tokens")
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
