"""Replays small passes as CUDA graphs. A GPU finishes such a pass long before Python has described it.

A graph has fixed shapes, so passes are padded to a few sizes, and each token attends as a row of its own.
It holds vectors added to the residual. A pass with any other edit, or a reading, runs as usual.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from steerscope.backends.packed.attention import Group, Layout, Pool, Span, attending, key_table
from steerscope.backends.packed.edits import TokenEdits, tabulate
from steerscope.backends.taps import TappedNetwork, Taps
from steerscope.core import Site

_TOKEN_COUNTS = (8, 32, 128, 256, 512)
_FEWEST_KEYS = 128
_MOST_GATHERED = 1 << 17  # past this, the GPU is the slower of the two
_USES_BEFORE_RECORDING = 3  # recording costs about as much as that many passes


class CudaGraphs:
    def __init__(self, network: Any, tapped: TappedNetwork, pool: Pool) -> None:
        config = network.config.get_text_config()
        self.usable = True
        self._tapped = tapped
        self._pool = pool
        self._sizes = (config.num_hidden_layers, config.hidden_size)
        self._device = network.device
        self._uses: Counter[tuple[int, int]] = Counter()
        self._recorded: dict[tuple[int, int], _FixedPass] = {}
        self._pool_size = pool.size

    def logits(self, ids: Sequence[int], edits: Sequence[TokenEdits], spans: Sequence[Span]) -> Tensor | None:
        """[tokens or more, vocabulary], valid until the next call; or None if the pass must run as usual."""
        shape = _shape(len(ids), max(len(span.slots) for span in spans))
        if not (self.usable and shape and all(token.only_adds for token in edits)):
            return None
        self._uses[shape] += 1
        if self._uses[shape] < _USES_BEFORE_RECORDING:
            return None
        if self._pool.size != self._pool_size:  # the pool has moved, and graphs hold addresses
            self._recorded, self._pool_size = {}, self._pool.size
        fixed = self._recorded.get(shape) or _FixedPass(*shape, *self._sizes, self._device)
        fixed.load(ids, edits, spans)
        if fixed.replay is None:
            fixed.replay = record(lambda: fixed.run(self._tapped, self._pool), self._device)
            self._recorded[shape], self.usable = fixed, fixed.replay is not None
        return fixed.replay() if fixed.replay else None


def _shape(tokens: int, keys: int) -> tuple[int, int] | None:
    padded_keys = max(_FEWEST_KEYS, 1 << (keys - 1).bit_length())
    fitting = (count for count in _TOKEN_COUNTS if tokens <= count <= _MOST_GATHERED // padded_keys)
    return next(((count, padded_keys) for count in fitting), None)


class _FixedPass(Taps):
    """A pass whose inputs are always at the same addresses."""

    def __init__(self, tokens: int, keys: int, layers: int, hidden: int, device: torch.device) -> None:
        self.replay: Callable[[], Tensor] | None = None
        self._numbers = torch.zeros((3, tokens), dtype=torch.long, device=device)  # id, position, slot
        self._keys = torch.zeros((tokens, keys), dtype=torch.long, device=device)
        self._added = torch.zeros((layers, tokens, hidden), dtype=torch.float32, device=device)

    def load(self, ids: Sequence[int], edits: Sequence[TokenEdits], spans: Sequence[Span]) -> None:
        pasts = [
            span.slots[: len(span.slots) - later] for span in spans for later in reversed(range(span.count))
        ]
        numbers = np.array([ids, [len(past) - 1 for past in pasts], [past[-1] for past in pasts]], np.int64)
        # Padding repeats the last token, and so writes the same keys and values to the same slot.
        padded = np.minimum(np.arange(len(self._keys)), len(ids) - 1)
        self._numbers.copy_(torch.from_numpy(numbers[:, padded]))
        self._keys.copy_(torch.from_numpy(key_table(pasts, self._keys.shape[1])[padded]))
        tables, rows = tabulate(edits)
        places = torch.from_numpy(np.array(rows)[padded]).to(self._added.device)
        self._added.zero_()
        for operation, table in tables.items():
            self._added[operation.site.layer] = torch.from_numpy(table).to(places.device)[places]

    def run(self, tapped: TappedNetwork, pool: Pool) -> Tensor:
        ids, positions, slots = self._numbers
        order = torch.arange(len(ids), device=ids.device)
        with attending(pool, Layout(slots, [Group(order[:, None], positions[:, None], self._keys)], order)):
            return tapped(self, input_ids=ids[None], position_ids=positions[None], use_cache=False).logits[0]

    def at(self, site: Site, activations: Tensor) -> Tensor:
        if site.point != "residual":
            return activations
        return (activations + self._added[site.layer]).to(activations.dtype)


def record(forward: Callable[[], Tensor], device: torch.device) -> Callable[[], Tensor] | None:
    """A function that replays `forward`, or None if it cannot be recorded faithfully."""
    with torch.cuda.device(device):
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream), HostWatch(device) as watch:
            expected = forward()  # this also sets up the stream's workspaces, which recording must not do
        torch.cuda.synchronize()
        if watch.involved_host:
            return None
        try:
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                logits = forward()
            graph.replay()
            if not torch.allclose(logits, expected, rtol=1e-2, atol=1e-2, equal_nan=True):
                raise RuntimeError("its replay gave other logits")
        except RuntimeError as error:
            warnings.warn(f"Decoding is slower, as a CUDA graph could not be recorded: {error}", stacklevel=1)
            return None

    def replay() -> Tensor:
        with torch.cuda.device(device):
            graph.replay()
        return logits

    return replay


class HostWatch(TorchDispatchMode):
    """Notices what no graph can replay: a transfer, or Python looking at a value, as experts' routers do."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.involved_host = False
        self._device = device

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = operator(*args, **kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, output)) if isinstance(leaf, Tensor)]
        self.involved_host |= (
            isinstance(output, bool | int | float)
            or torch.Tag.dynamic_output_shape in operator.tags
            or any(tensor.ndim and tensor.device != self._device for tensor in tensors)
        )
        return output
