"""How close the quantised weights stay to the checkpoint, on held-out text."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from steerscope import progress
from steerscope.errors import SteerscopeError
from steerscope.quantise.corpus import Corpus, Sample
from steerscope.quantise.figures import Closeness, Fidelity
from steerscope.quantise.passes import ForwardPass, PaddedBatch, product
from steerscope.quantise.weights import QuantisedWeights
from steerscope.reference import Reference

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel

LOGIT_ROWS = 256
# Between them, these give every value that the graph keeps outside its norms, which work in float32.
WATCHED = (functional.embedding, functional.linear, Tensor.add)


@torch.no_grad()
def measure_fidelity(model: "LanguageModel", weights: QuantisedWeights, corpus: Corpus) -> Fidelity:
    """The KL divergence and top-token agreement of quantised weights, and their largest activation.

    Exported graphs are checked against the numpy reference, so this also checks that against transformers.

    Args:
        model: It must still have its original weights.
        weights: What `quantise` made of it.
        corpus: Only its held-out text is read.
    """
    shipped = _Shipped(model.network, weights)
    _check_reference(shipped, weights, corpus.held_out.chat[0])
    kinds = progress.track([corpus.held_out.chat, corpus.held_out.human], "Comparing with the original")
    chat, human = (_compare(shipped, samples, model.token_count) for samples in kinds)
    return Fidelity(chat=chat, human=human, peak_activation=shipped.peak)


class _Shipped(ForwardPass):
    """Runs on the shipped weights, and notes the largest activation."""

    def __init__(self, network: Any, weights: QuantisedWeights) -> None:
        super().__init__(network)
        self.peak = 0.0
        self._weights = weights

    def head(self) -> Tensor:
        return self._weight(f"{self._weights.architecture.head}.weight")

    def embed(self, name: str, weight: Tensor, ids: Tensor) -> Tensor:
        return self._weight(name)[ids]

    def multiply(self, name: str, weight: Tensor, inputs: Tensor) -> Tensor:
        self._note(inputs)
        return product(inputs, self._weight(name))

    def see(self, function: Callable[..., Any], arguments: Sequence[Any], result: Any) -> None:
        if function is functional.scaled_dot_product_attention:
            queries, keys = (part.float() for part in arguments[:2])  # [samples, heads, positions, size]
            self._note(queries.reshape(*keys.shape[:2], -1, keys.shape[-1]) @ keys.mT)
        elif function in WATCHED and result.shape[-1:] > (1,):  # A norm's mean square is a single column.
            self._note(result)

    def _note(self, values: Tensor) -> None:
        low, high = values.aminmax()
        self.peak = max(self.peak, -float(low), float(high))

    def _weight(self, name: str) -> Tensor:
        return torch.from_numpy(self._weights.array(name)).to(self.network.device)


def _compare(shipped: _Shipped, samples: Sequence[Sample], token_count: int) -> Closeness:
    network = shipped.network
    batch = PaddedBatch.of(samples, network.device)
    heads = network.get_output_embeddings().weight[:token_count], shipped.head()[:token_count]
    states = (
        run(batch.ids)[batch.scored].split(LOGIT_ROWS) for run in (ForwardPass(network).run, shipped.run)
    )
    parts = []
    for pair in zip(*states, strict=True):
        true, rounded = (
            product(state, head).log_softmax(-1) for state, head in zip(pair, heads, strict=True)
        )
        kl = functional.kl_div(rounded, true, reduction="batchmean", log_target=True)
        agreement = (true.argmax(-1) == rounded.argmax(-1)).float().mean()
        parts.append(Closeness(kl=float(kl), agreement=float(agreement), tokens=len(true)))
    return Closeness.pooled(parts)


def _check_reference(shipped: _Shipped, weights: QuantisedWeights, sample: Sample) -> None:
    network = shipped.network
    states = shipped.run(torch.tensor([sample.ids], device=network.device))[0]
    expected = product(states, shipped.head()[: weights.token_count]).softmax(-1).cpu().numpy()
    reference = Reference(weights.config, weights.arrays(), weights.token_count)
    gap = np.abs(reference.probabilities(reference.forward(sample.ids)[:, -1]) - expected).max()
    if not gap <= max(1e-3, 32 * torch.finfo(network.dtype).eps):
        raise SteerscopeError(
            f"A site would not compute what this checkpoint does: on the same weights, a probability differs "
            f"from transformers' by {gap:.3g}. Its config.json asks for something that the graph lacks."
        )
