"""Estimates each level's mean Jacobian: how a change to its residual moves the last one, there or later.

One backward pass gives one row of every level's Jacobian. A round takes one pass for each vector of an
orthogonal basis. The method is from "Verbalizable Representations Form a Global Workspace in Language Models"
(Anthropic, 2026).
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from steerscope import progress
from steerscope.backends.gradients import Gradients
from steerscope.core.rows import overflowed
from steerscope.model.model import LanguageModel
from steerscope.quantise.gptq import solver_device

SKIPPED_POSITIONS = 4
"""The first positions are attention sinks, and behave like no others."""
_KEPT_FOR_BACKWARD = 32
"""About how many numbers a pass keeps, for each number of each level's residual."""
_BYTES_OFF_CUDA = 1 << 30


def mean_jacobians(model: LanguageModel, texts: Sequence[Sequence[int]], rounds: int) -> Tensor:
    """[L, hidden, hidden], for all levels but the last, such that `change @ jacobian` is the effect.

    The `texts` have one length.
    """
    identity, device = model.identity, solver_device(model.device)
    layers, hidden = identity.layers, identity.hidden_size
    gradients, ids = Gradients(model.backend), torch.tensor(texts, device=model.device)
    first = min(SKIPPED_POSITIONS, ids.shape[1] // 2)
    memory = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else _BYTES_OFF_CUDA
    for_a_text = ids.shape[1] * layers * hidden * _KEPT_FOR_BACKWARD * model.network.dtype.itemsize
    at_once, random = max(memory // for_a_text, 1), torch.Generator().manual_seed(0)
    total = torch.zeros(layers, hidden, hidden, device=device)
    with progress.bar("Fitting the Jacobian lens", rounds * hidden) as advance:
        for _ in range(rounds):
            basis = torch.linalg.qr(torch.randn(hidden, hidden, generator=random).to(device)).Q
            chosen = torch.randint(len(ids), [hidden], generator=random)
            for cotangents, some in zip(basis.split(at_once), chosen.split(at_once), strict=True):
                total.baddbmm_(
                    gradients.of_levels(ids[some], cotangents, first).mT, cotangents.expand(layers, -1, -1)
                )
                advance(len(some))
    if not total.isfinite().all():
        raise overflowed("The Jacobian lens's fit")
    return total / rounds
