"""One chat request, from its checks to its bill. Streamed or whole, a reply is made from these steps."""

import asyncio
import hashlib
import json
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from steerscope.model import Row, Step
from steerscope.protocol import CaptureReference, ChoiceRecord, Record
from steerscope.server.batcher import Job
from steerscope.server.chat_request import ChatRequest
from steerscope.server.errors import CLIENT_LEFT, ApiError
from steerscope.server.keys import LOCAL, Key
from steerscope.server.service import Service
from steerscope.server.settings import MAX_CAPTURE_BYTES, MAX_CHARACTERS_PER_TOKEN, MAX_LOGPROBS
from steerscope.steering import Capture

SEED_BITS = 48  # survives JavaScript's and spreadsheets' numbers


@dataclass
class Choice:
    record: ChoiceRecord
    text: str = ""


class Completion:
    """Making one blocks: it reads the store and tokenises."""

    def __init__(self, service: Service, request: ChatRequest, key: Key) -> None:
        self.request, self._service, self._key = request, service, key
        self._artifacts = service.accounts.artifacts(key)
        self.prepared = service.conditions.find(request.model, self._artifacts)
        self._messages = [message.plain() for message in request.messages]
        self._seed = secrets.randbits(SEED_BITS) if request.seed is None else request.seed
        self.choices = [
            Choice(ChoiceRecord(seed=_choice_seed(self._seed, index))) for index in range(request.n)
        ]
        self._row = self._checked_row()
        self._generated = 0

    @property
    def usage(self) -> dict[str, int]:
        prompt, completion = len(self._row.ids), self._generated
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
            choices=[choice.record for choice in self.choices],
        )

    async def steps(self, client_left: Callable[[], Awaitable[None]]) -> AsyncGenerator[tuple[int, Step]]:
        """Yields (choice, step). By a choice's last step its capture is stored; by the end, all is billed."""
        async with self._allowance() as max_tokens:
            rows = [replace(self._row, seed=c.record.seed, max_tokens=max_tokens) for c in self.choices]
            if max_tokens < self._row.max_tokens:  # the quota may have put a captured position out of reach
                self._service.model.check(rows[0])
            job = Job(rows, self.request.stream)
            self._service.batcher.submit(job)
            watch = asyncio.create_task(_stop_when(client_left, job))
            try:
                unfinished = len(job.rows)
                while unfinished:
                    if isinstance(item := await job.take(), ApiError):
                        raise item
                    index, step = item
                    await self._accept(self.choices[index], step)
                    unfinished -= step.finish is not None
                    yield item
            finally:
                self._generated = job.generated
                watch.cancel()
                self._service.batcher.release(job)

    @asynccontextmanager
    async def _allowance(self) -> AsyncIterator[int]:
        """Yields how many tokens each choice may have, and afterwards charges the key for what was used."""
        prompt, count = len(self._row.ids), len(self.choices)
        ledger = self._service.accounts.ledger(self._key)
        if self._key.token_quota is not None:
            await asyncio.to_thread(ledger.refresh)
        most = prompt + count * self._row.max_tokens
        reserved = ledger.reserve(
            most if self.request.reply_limit else prompt + count, most, self._key.token_quota
        )
        try:
            yield (reserved - prompt) // count
        finally:
            read = prompt if self._generated else 0
            self._service.metrics.count_tokens(read, self._generated)
            ledger.settle(reserved, read + self._generated)
            if self._key is not LOCAL:
                # Shielded, so that it is written even if this task is cancelled because the client left.
                await asyncio.shield(asyncio.to_thread(ledger.write))

    async def _accept(self, choice: Choice, step: Step) -> None:
        choice.text += step.text
        if step.finish == "not_finite":
            raise ApiError(400, "not_finite", "The model's activations overflowed. Use a lower strength.")
        if step.finish and self.prepared.reads:
            await asyncio.to_thread(self._observe, choice, step)

    def _observe(self, choice: Choice, step: Step) -> None:
        spec, condition = self.prepared.reads, self.prepared.condition
        assert spec and step.captured is not None
        capture = Capture.from_residuals(
            step.captured,
            len(self._row.ids),
            spec,
            self._service.model.identity,
            json.dumps(self._messages, ensure_ascii=False),
            choice.text if spec.source == "generation" else None,
            condition.intervention,
        )
        self.prepared.observe(capture, choice.record)
        if condition.capture:
            data = capture.to_bytes()
            reference = CaptureReference(id=hashlib.sha256(data).hexdigest(), bytes=len(data))
            self._artifacts.put("captures", reference.id, data, self._key.storage_quota)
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
        context = self._service.model.context_length
        characters = sum(len(part.text) for message in self.request.messages for part in message.content)
        if characters > MAX_CHARACTERS_PER_TOKEN * context:  # too long to be worth tokenising
            size = f"{characters} characters"
        elif len(ids := self._service.model.encode(self._messages)) >= context:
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
