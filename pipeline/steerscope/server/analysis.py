"""Readings, the lens and traces of given prompts: each is checked, priced, and run between decode steps."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from steerscope.core import Intervention
from steerscope.errors import SteerscopeError
from steerscope.methods import readings
from steerscope.methods.autoencoders import features
from steerscope.methods.lenses.by_name import LENSES
from steerscope.methods.lenses.readout import lens_in_steps, positions_to_read
from steerscope.methods.steps import Steps
from steerscope.methods.tracing import trace_cost, trace_in_steps
from steerscope.protocol import AnalysisKind, AnalysisReply, Provenance, Readers
from steerscope.server.analysis_requests import AnalysisRequest, LensRequest, ReadRequest, TraceRequest
from steerscope.server.batcher import SlicedJob
from steerscope.server.billing import Bill
from steerscope.server.chat_request import Message
from steerscope.server.conditions import PreparedCondition
from steerscope.server.errors import CLIENT_LEFT, ApiError
from steerscope.server.keys import Key
from steerscope.server.observer import check_finite
from steerscope.server.prompts import encode_within, too_long
from steerscope.server.service import Service
from steerscope.server.settings import MAX_CAPTURE_BYTES, MAX_LISTED_VALUES, MAX_TRACE_COST


@dataclass(frozen=True)
class Plan:
    """A request that has passed the server's checks. `cost` is in tokens."""

    kind: AnalysisKind
    prepared: PreparedCondition
    steps: Steps[Any]
    cost: int


class Analysis:
    """The `plan_` methods do blocking I/O: they read the store, and tokenise."""

    def __init__(self, service: Service, request: AnalysisRequest, key: Key) -> None:
        self._service, self._model, self._request, self._key = service, service.model, request, key
        self._limits = service.capabilities.limits

    def plan_read(self, request: ReadRequest) -> Plan:
        model, prepared = self._model, self._condition(request.intervention, request.readers)
        readers, intervention = prepared.readers, prepared.condition.intervention
        ids = self._ids("prompt", request.prompt, self._limits.read_tokens)
        ids = features.with_bos(model, ids, request.prepend_bos, request.raw)
        features.check_bos(model, ids, readers, request.raw)
        self._check_memory(len(ids), len({reader.site for reader in readers.values()}))
        intervention.check_positions(len(ids), len(ids))

        def steps() -> Steps[readings.Readings]:
            try:
                found = readings.read(model, ids, readers, intervention)
            except SteerscopeError:
                yield len(ids)  # it overflowed, so the pass was computed
                raise
            yield len(ids)
            check_finite(value for values in found.values.values() for value in values.tolist())
            return found

        return Plan("readings", prepared, steps(), len(ids))

    def plan_lens(self, request: LensRequest) -> Plan:
        model, prepared, lenses = self._model, self._condition(request.intervention), self._service.lenses
        if prepared.readers:
            raise _unsuited("has readers, which the lens does not use")
        if request.lens not in lenses:
            message = f"This server has no lens {request.lens!r}, only {', '.join(lenses)}."
            hint = f" Start it with --{request.lens}-lens FILE." if request.lens in LENSES else ""
            raise ApiError(400, "unsupported_capability", message + hint, "lens")
        ids, position = self._ids("prompt", request.prompt, self._limits.read_tokens), request.position
        intervention, levels = prepared.condition.intervention, model.identity.layers + 1
        positions = len(positions_to_read(position, len(ids)))
        self._check_memory(positions, levels)
        if (values := positions * levels * (request.top + len(request.track))) > MAX_LISTED_VALUES:
            message = f"That would list {values:,} tokens, and the limit is {MAX_LISTED_VALUES:,}."
            raise ApiError(400, "invalid_value", f"{message} Lower top, or give fewer positions.", "top")
        steps = lens_in_steps(
            model, ids, lenses[request.lens], intervention, position, request.track, request.top
        )
        return Plan("lens", prepared, steps, len(ids) + positions)

    def plan_trace(self, request: TraceRequest) -> Plan:
        model, prepared, limit = self._model, self._condition(Intervention()), self._limits.trace_tokens
        if prepared.readers or prepared.condition.intervention.edits:
            raise _unsuited("has edits or readers, and a trace is of the unsteered model")
        self._service.conditions.require({"patch", "positions", request.point})
        clean, corrupt = (
            self._ids("clean", request.clean, limit),
            self._ids("corrupt", request.corrupt, limit),
        )
        layers = model.identity.layers if request.layers is None else len(set(request.layers))
        self._check_memory(len(clean), layers)
        packs = getattr(model.backend, "packs", False) and not model.backend.hooked
        if (cost := trace_cost(clean, corrupt, layers, packs)) > MAX_TRACE_COST:
            message = f"This trace would compute {cost:,} tokens, and the limit is {MAX_TRACE_COST:,}."
            raise ApiError(
                400, "invalid_value", f"{message} Give fewer layers, or shorter prompts.", "layers"
            )
        # Without packing, each cell runs the whole prompt, so one cell is a slice.
        slice_tokens = limit if packs else 1
        steps = trace_in_steps(
            model, clean, corrupt, request.answer, request.rival, request.point, request.layers, slice_tokens
        )
        return Plan("trace", prepared, steps, cost)

    async def run(self, plan: Plan, client_left: Callable[[], Awaitable[None]]) -> str:
        """Returns the reply's JSON, once the key has been charged."""
        bill, job = Bill(self._service, self._key), SlicedJob(plan.steps, self._key.name)
        await bill.reserve(plan.cost, plan.cost)
        try:
            self._service.batcher.submit(job)
        except BaseException:
            bill.cancel()
            raise
        watch = asyncio.ensure_future(client_left())
        try:
            await asyncio.wait([watch, job.outcome], return_when=asyncio.FIRST_COMPLETED)
        finally:
            watch.cancel()
            # Shielded, so that it is written even if this task is cancelled because the client left.
            await asyncio.shield(self._settle(bill, job, plan.cost))
        if not job.outcome.done():
            raise ApiError(CLIENT_LEFT, "client_left", "The client has left.")
        if isinstance(result := job.outcome.result(), ApiError):
            raise result
        return await asyncio.to_thread(self._render, plan, result)

    async def _settle(self, bill: Bill, job: SlicedJob, cost: int) -> None:
        """Work that was abandoned or refused midway pays for what was computed. A failure of ours is free."""
        await self._service.batcher.release(job)
        outcome = job.outcome.result() if job.outcome.done() else None
        if outcome is None or isinstance(outcome, ApiError):
            cost = 0 if outcome and outcome.status >= 500 else min(cost, job.computed)
        await bill.settle(cost)

    def _render(self, plan: Plan, result: Any) -> str:
        provenance = self._service.provenance | plan.prepared.description
        return AnalysisReply(
            object=plan.kind,
            model=plan.prepared.name,
            result=result.to_dict(),
            usage={"total_tokens": plan.cost},
            steerscope=Provenance(**provenance, chat_template_kwargs=self._request.chat_template_kwargs),
        ).model_dump_json()

    def _condition(self, intervention: Intervention, readers: Readers | None = None) -> PreparedCondition:
        conditions, name = self._service.conditions, self._request.model
        named = conditions.find(name or conditions.baseline, self._service.accounts.artifacts(self._key))
        if named.reads:
            raise _unsuited("has a capture, probes or top_features, which only chats take")
        return conditions.extended(named, intervention, readers or {})

    def _ids(self, field: str, prompt: str | list[Any], limit: int) -> list[int]:
        options, raw = self._request.chat_template_kwargs, self._request.raw
        is_text = isinstance(prompt, str) or isinstance(prompt[0], Message)
        if options and (raw or not is_text):
            message = "Token ids and raw text go through no chat template, so it takes no options."
            raise ApiError(400, "invalid_value", message, "chat_template_kwargs")
        if isinstance(prompt, str):
            return encode_within(limit, field, self._model, prompt, options, raw)
        if is_text:
            messages = [message.plain() for message in prompt]
            return encode_within(limit, field, self._model, messages, options, raw)
        if len(prompt) > limit:
            raise too_long(field, f"{len(prompt)} tokens", limit)
        self._model.check_ids(prompt, f"`{field}`")
        return list(prompt)

    def _check_memory(self, positions: int, sites: int) -> None:
        if (size := 4 * positions * sites * self._model.identity.hidden_size) > MAX_CAPTURE_BYTES:
            message = f"This would hold {size >> 20} MiB, and the limit is {MAX_CAPTURE_BYTES >> 20} MiB."
            raise ApiError(400, "capture_too_large", f"{message} Use fewer positions or layers.")


def _unsuited(reason: str) -> ApiError:
    return ApiError(400, "invalid_value", f"That model {reason}.", "model")
