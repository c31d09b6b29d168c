"""Forward passes in which each product with a weight is ours to replace. The model is never changed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.overrides import TorchFunctionMode

from steerscope.quantise.corpus import Sample


@dataclass(frozen=True)
class PaddedBatch:
    """Samples padded on the right, where causal attention needs no mask. Each is [samples, positions]."""

    ids: Tensor
    real: Tensor
    """False at padding."""
    scored: Tensor
    """True where the prediction counts."""

    @classmethod
    def of(cls, samples: Sequence[Sample], device: torch.device) -> Self:
        """`samples` as one batch on `device`."""
        ids = pad_sequence([torch.tensor(s.ids) for s in samples], batch_first=True, padding_value=-1)
        real = ids >= 0
        scored = real & (torch.arange(ids.shape[1]) >= torch.tensor([[s.start] for s in samples]))
        return cls(ids.clamp(min=0).to(device), real.to(device), scored.to(device))


class ForwardPass(TorchFunctionMode):
    """Runs the network as it is. Subclasses replace its steps."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        self._names = {id(parameter): name for name, parameter in network.named_parameters()}

    def run(self, ids: Tensor) -> Tensor:
        """The final norm's output for `ids`: [samples, positions, hidden]."""
        with torch.no_grad(), self:
            return self.network.get_decoder()(input_ids=ids, use_cache=False).last_hidden_state.float()

    def embed(self, name: str, weight: Tensor, ids: Tensor) -> Tensor:
        """The rows `ids` of the embedding `weight`, whose tensor is called `name`."""
        return weight[ids]

    def multiply(self, name: str, weight: Tensor, inputs: Tensor) -> Tensor:
        """The linear layer whose `weight` is called `name`, on `inputs`, without its bias."""
        return product(inputs, weight)

    def see(self, function: Callable[..., Any], arguments: Sequence[Any], result: Any) -> None:
        """Called after every torch `function`, with its `arguments` and `result`."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.embedding:
            ids, weight = args[:2]
            result = self.embed(self._names[id(weight)], weight, ids).to(weight.dtype)
        elif function is functional.linear:
            inputs, weight, bias = args
            result = self.multiply(self._names[id(weight)], weight, inputs).to(inputs.dtype)
            if bias is not None:
                result += bias
        else:
            result = function(*args, **(kwargs or {}))
        self.see(function, args, result)
        return result


def product(inputs: Tensor, weight: Tensor) -> Tensor:
    """inputs @ weight.T in float32; on a CPU through oneDNN, which is faster than torch's usual choice."""
    inputs, weight = inputs.float(), weight.float()
    if weight.is_cpu and torch.backends.mkldnn.is_available():
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, None, "none", [], "")
    return inputs @ weight.T


@contextmanager
def rough_products() -> Iterator[None]:
    """Lets a CPU that can do so multiply in bfloat16: twice as fast, and ample for statistics."""
    backend = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, backend.fp32_precision = backend.fp32_precision, "bf16"
    try:
        yield
    finally:
        backend.fp32_precision = before
