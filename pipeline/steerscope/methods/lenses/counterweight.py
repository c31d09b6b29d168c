"""Trains the vectors that every word's slider adds beside the word's own, to keep replies sound.

A steady push towards one word makes a small model say it again and again, or decline to answer. The
counterweight is the same for all words. One part points away from refusal. The other is trained against
repeats, on the steered model's own replies, with the words' directions held fixed.
"""

import random
from dataclasses import dataclass, replace
from importlib.resources import files

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from steerscope import progress
from steerscope.backends.gradients import Gradients
from steerscope.core import Direction, Row
from steerscope.methods.directions import fit_direction
from steerscope.methods.lenses.jacobian import JacobianLens
from steerscope.methods.lenses.words import common_nouns, word_direction
from steerscope.methods.means import default_layer
from steerscope.methods.repetition import repeated_phrases
from steerscope.model.model import LanguageModel
from steerscope.quantise.corpus import fitting_prompts

STRENGTH = 0.45
REPLIES = 512
REPLIES_IN_A_STEP = 64
REPLY_TOKENS = 64
RATE = 0.008
"""How far a step moves each layer's vector, as a share of the residual's length."""
REPEATS, STUTTER, MENTION = 28.0, 1.5, 0.25
"""The weights of the loss's terms, beside 1 for the KL divergence from the unsteered model."""
AGAINST_REFUSAL = 0.3
"""How much of the built-in refusal direction is taken off."""
SHORTEST_CONTEXT = 512
"""The prompts and the refusal pairs need some room."""
TOO_SOON = 12
"""The word counts as a repeat within this many tokens of itself."""


@dataclass(frozen=True)
class _Reply:
    token: int
    """The word's."""
    word: Direction
    """Without the counterweight."""
    prompt: list[int]
    ids: list[int]

    @property
    def repeats(self) -> list[bool]:
        return [
            phrase or (token == self.token and token in self.ids[max(at - TOO_SOON, 0) : at])
            for at, (token, phrase) in enumerate(zip(self.ids, repeated_phrases(self.ids), strict=True))
        ]

    @property
    def chances(self) -> int:
        """How many tokens it took to mention the word."""
        return self.ids.index(self.token) + 1 if self.token in self.ids else len(self.ids)


@torch.inference_mode(False)
def with_counterweight(model: LanguageModel, lens: JacobianLens, generations: int) -> JacobianLens:
    """`lens`, with a counterweight. Each of the `generations` writes new replies, and trains on them once.

    A model with a very short context, or without English nouns among its tokens, gets none.
    """
    nouns, draw = list(common_nouns(model).items()), random.Random(0)
    _, *requests = files(__package__).joinpath("requests.txt").read_text(encoding="utf-8").splitlines()
    prompts = [model.encode(text) for text in fitting_prompts() + requests]
    if not nouns or model.context_length < SHORTEST_CONTEXT:
        return lens
    # The last layer keeps the word alone, since readings are taken there.
    layers, gradients = lens.word_layers[:-1] or lens.word_layers, Gradients(model.backend)
    norms = torch.from_numpy(lens.norms[1:][layers, None]).to(model.device)
    shares = torch.zeros(len(layers), len(lens.mean_row), device=model.device, requires_grad=True)
    optimiser = torch.optim.Adam([shares], RATE / shares.shape[1] ** 0.5, betas=(0.8, 0.95))

    nearest = min(layers, key=lambda layer: abs(layer - default_layer(len(model.blocks))))
    refusal = fit_direction(model, "refusal", nearest, "mean", "means").vectors[nearest]
    fixed = torch.zeros_like(shares)
    fixed[layers.index(nearest)] = -AGAINST_REFUSAL * torch.tensor(refusal)

    def counterweight() -> dict[int, Tensor]:
        return dict(zip(layers, fixed + shares * norms, strict=True))

    for _ in progress.track(range(generations), "Training the words' counterweight"):
        shared = Direction({k: vector.detach().cpu().numpy() for k, vector in counterweight().items()})
        asked = [(*draw.choice(nouns), draw.choice(prompts)) for _ in range(REPLIES)]
        words = [word_direction(model, text, lens) for text, *_ in asked]
        rows = [
            Row(
                ids, (word + shared).steer(STRENGTH), REPLY_TOKENS, temperature=0.3, seed=draw.getrandbits(31)
            )
            for word, (*_, ids) in zip(words, asked, strict=True)
        ]
        replies = [
            _Reply(token, word, prompt, reply.ids)
            for (_, token, prompt), word, reply in zip(asked, words, model.complete(rows), strict=True)
        ]
        for start in range(0, REPLIES, REPLIES_IN_A_STEP):
            with torch.enable_grad():
                loss = _loss(model, gradients, replies[start : start + REPLIES_IN_A_STEP], counterweight())
                [shares.grad] = torch.autograd.grad(loss, [shares])
            optimiser.step()
    trained = np.zeros_like(lens.counterweight)
    trained[1:][layers] = (fixed + shares * norms).detach().cpu().numpy()
    return replace(lens, counterweight=trained)


def _loss(
    model: LanguageModel, gradients: Gradients, replies: list[_Reply], counterweight: dict[int, Tensor]
) -> Tensor:
    def padded(rows: list[list[int]]) -> Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(model.device)

    def joined(rows: list[list[int]] | list[list[bool]]) -> Tensor:
        return torch.tensor([value for row in rows for value in row], device=model.device)

    def logprobs(vectors: dict[int, Tensor]) -> Tensor:
        return gradients.steered_logits(ids, steered, vectors)[:, : model.token_count].float().log_softmax(-1)

    ids = padded([reply.prompt + reply.ids[:-1] for reply in replies])
    steered = padded([[0] * (len(reply.prompt) - 1) + [1] * len(reply.ids) for reply in replies]).bool()
    own = {k: np.stack([reply.word.vectors[k] for reply in replies]) for k in replies[0].word.layers}
    with torch.no_grad():
        before = logprobs({})
    after = logprobs(
        {k: STRENGTH * (torch.from_numpy(own[k]).to(model.device) + counterweight.get(k, 0)) for k in own}
    )

    repeats = joined([reply.repeats for reply in replies])
    written = after.gather(1, joined([reply.ids for reply in replies])[:, None])[:, 0].exp()
    unlikelihood = (-(1 - 0.98 * written).log() * repeats).mean()
    divergence = ((before.exp() * (before - after)).sum(-1) * ~repeats).mean()
    # Sharpened, since the page takes the likeliest token.
    word = (2 * after).softmax(-1).gather(1, joined([[r.token] * len(r.ids) for r in replies])[:, None])[:, 0]
    by_reply = zip(word.split([len(reply.ids) for reply in replies]), replies, strict=True)
    unsaid = torch.stack(
        [(1 - 0.999 * chance[: reply.chances]).log().sum().exp() for chance, reply in by_reply]
    )
    just_said = joined([[False, *(token == reply.token for token in reply.ids[:-1])] for reply in replies])
    stutter = (-(1 - 0.98 * word).log() * just_said).sum() / just_said.sum().clamp(min=1)
    return divergence + REPEATS * unlikelihood + STUTTER * stutter - MENTION * (1.001 - unsaid).log().mean()
