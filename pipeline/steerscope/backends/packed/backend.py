"""Runs a network packed where that gives the same answer, and otherwise as the plain back end does."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch

from steerscope.backends.head import slices
from steerscope.backends.networks import working_copy
from steerscope.backends.packed.attention import UnpackableError
from steerscope.backends.packed.runner import PackedRunner
from steerscope.backends.plain import PlainBackend, PlainRunner
from steerscope.backends.runner import Context, Feed, Reading, Runner
from steerscope.core import Forward, Output, Site
from steerscope.core.vectors import Floats

_IDLE_TOKENS = 4096
_GRAPH_SLOTS = 1 << 15  # roomy, because graphs are recorded again whenever the pool grows
_PACKABLE_LAYERS = {"full_attention", "sliding_attention"}


class PackedBackend(PlainBackend):
    """While the user has hooks on the network it is the plain back end, as they expect one text in a pass."""

    name = "packed"

    def runner(self, hooked: bool) -> Runner:
        return super().runner(hooked) if hooked else self._fast_runner()

    def _fast_runner(self, last_site: Site | None = None) -> Runner:
        if not self.packs:
            return PlainRunner(working_copy(self.network), last_site)
        cached = self.limits.cached_tokens
        graph_slots = min(_GRAPH_SLOTS, cached) if self.limits.graphs and not last_site else 0
        return PackedRunner(self.network, min(_IDLE_TOKENS, cached // 4), graph_slots, last_site)

    def forward(self, requests: Sequence[Forward], token_count: int) -> Iterator[tuple[int, Output]]:
        if self.hooked or not requests:
            yield from super().forward(requests, token_count)
            return
        final = [(Site(self.layers - 1), False)]
        readings = {i: Reading.of(r, *final * (r.tokens is not None)) for i, r in enumerate(requests)}
        # One depth for all passes, since a later one may take up an earlier one's KV cache.
        sites = {site for reading in readings.values() for site, _ in reading.taps}
        runner = self._fast_runner(max(sites, key=lambda site: site.order))
        order = sorted(readings, key=lambda index: list(requests[index].ids))  # like beginnings side by side
        queued: dict[int, Context] = {}
        for index in order:
            queued[index] = Context.of(requests[index])
            runner.queue(Feed(queued[index], [readings[index]]))
            full = runner.queued_tokens >= self.limits.pass_tokens or len(queued) >= self.limits.rows
            if full or index == order[-1]:
                runner.run()
                for context in queued.values():
                    runner.release(context)
                found = [(requests[done], readings.pop(done).values) for done in queued]
                yield from zip(queued, self._outputs(found, token_count), strict=True)
                queued = {}

    def _outputs(self, found: list[tuple[Forward, Floats]], token_count: int) -> Iterator[Output]:
        """A request for logits has read the final residual too. The head runs on all of those together."""
        logits: dict[Forward, Floats] = {}
        for logprobs in (False, True):
            asking = {r: values for r, values in found if r.tokens is not None and r.logprobs == logprobs}
            if asking:
                tables = [request.token_table for request in asking]
                width = max(table.shape[1] for table in tables)
                tokens = np.concatenate([np.pad(t, ((0, 0), (0, width - t.shape[1]))) for t in tables])
                residuals = np.concatenate([values[:, -1] for values in asking.values()])
                chosen = self._chosen_logits(residuals, tokens, logprobs, token_count)
                parts = np.split(chosen, np.cumsum([len(table) for table in tables]))
                logits |= {
                    r: part[:, : t.shape[1]] for r, t, part in zip(asking, tables, parts, strict=False)
                }
        for request, values in found:
            nothing = np.empty((len(values), 0), np.float32)
            yield Output(values[:, : len(request.sites)], logits.get(request, nothing))

    def _chosen_logits(
        self, residuals: Floats, tokens: np.ndarray, logprobs: bool, token_count: int
    ) -> Floats:
        device, parts = self.device, []
        for part in slices(len(residuals), token_count, device):
            rows, columns = (torch.from_numpy(array[part]).to(device) for array in (residuals, tokens))
            if logprobs:
                logits = self._head(rows)[:, :token_count].log_softmax(-1)
            else:
                distinct, columns = columns.unique(return_inverse=True)
                logits = self._head(rows, distinct)
            parts.append(logits.gather(1, columns))
        return torch.cat(parts).cpu().numpy()

    @cached_property
    def packs(self) -> bool:
        """Whether rows can share a pass: the architecture must allow it, and give the same answer."""
        suitable = (
            self.network.is_backend_compatible()
            and self._has_plain_attention
            and {parameter.device for parameter in self.network.parameters()} == {self.device}
        )
        try:
            return suitable and self._packed_agrees()
        except UnpackableError:
            return False

    @cached_property
    def prefills_in_chunks(self) -> bool:
        """Not with a recurrent state, which transformers can only advance by one token at a time."""
        return self.packs or (self._has_plain_attention and self._returns_kv_cache())

    def _returns_kv_cache(self) -> bool:
        runner, context = PlainRunner(working_copy(self.network)), Context([5, 6], 2, None)
        runner.queue(Feed(context))
        runner.run()
        return bool(runner.caches[context])

    @property
    def _has_plain_attention(self) -> bool:
        rope = repr(getattr(self.config, "rope_parameters", None))
        follows_length = "'dynamic'" in rope or "'longrope'" in rope  # these depend on the longest row
        return set(getattr(self.config, "layer_types", None) or ()) <= _PACKABLE_LAYERS and not follows_length

    def _packed_agrees(self) -> bool:
        def final_residual(runner: Runner, sequences: list[list[int]]) -> Floats:
            reading = Reading([len(sequences[-1]) - 1], [(last, False)])
            for ids in sequences:
                runner.queue(Feed(Context(ids, len(ids), None), [reading]))
            runner.run()
            return reading.values

        ids, last = [5, 6, 7, 8], Site(self.layers - 1)
        expected = final_residual(PlainRunner(working_copy(self.network), last), [ids])
        found = final_residual(PackedRunner(self.network, 0, 0, last), [[5, 6, 9, 10], ids])
        # TF32 rounds a product's inputs as coarsely as float16 does.
        tf32 = self.device.type == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32"
        tolerance = 1e-3 if self.network.dtype == torch.float32 and not tf32 else 0.1
        return bool(np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected))
