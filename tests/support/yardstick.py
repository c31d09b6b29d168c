"""Steering as a researcher would write it by hand on transformers, to hold the decode loop to."""

from contextlib import ExitStack

import numpy as np
import torch

from steerscope.core import Direction

# Their right answers repeat tokens, so a repetition penalty spoils them.
REPETITIVE_REQUESTS = [
    "Count from 100 to 110.",
    "List the days of the week.",
    "Spell the word banana, letter by letter.",
    "Write a Python function that adds two numbers.",
]


def random_direction(model, layer=1, seed=0, length=4.0):
    vector = np.random.default_rng(seed).standard_normal(model.identity.hidden_size)
    return Direction({layer: length * vector / np.linalg.norm(vector)}, model=model.identity)


def hooked_forward(model, ids, prompt_length=None, intervention=None):
    """Logits [n, tokens] and residuals [n, L + 1, hidden] of one whole sequence, with no cache."""
    prompt_length = prompt_length or len(ids)
    scopes = {
        "all": slice(None),
        "prompt": slice(prompt_length),
        "generated_tokens": slice(prompt_length - 1, None),
    }
    levels = []

    def enter(_block, args, kwargs):
        levels.append((args[0] if args else kwargs["hidden_states"])[0].clone())

    def leave(block, _args, output):
        hidden = (output if torch.is_tensor(output) else output[0])[0]
        for edit in intervention.edits if intervention else ():
            if model.blocks[edit.layer] is block:
                vector, part = torch.tensor(edit.vector), hidden[scopes[edit.scope]]
                if edit.kind == "project_out":
                    vector = -(part @ vector)[:, None] * vector / vector.dot(vector)
                part += edit.strength * vector
        levels.append(hidden.clone())

    with ExitStack() as hooks, torch.no_grad():
        hooks.enter_context(model.blocks[0].register_forward_pre_hook(enter, with_kwargs=True))
        for block in model.blocks:
            hooks.enter_context(block.register_forward_hook(leave))
        logits = model.network(torch.tensor([ids]), use_cache=False).logits[0, :, : model.token_count]
    return logits, torch.stack(levels, dim=1).numpy()


def hooked_greedy(model, prompt_ids, count, intervention=None):
    ids = list(prompt_ids)
    for _ in range(count):
        ids.append(int(hooked_forward(model, ids, len(prompt_ids), intervention)[0][-1].argmax()))
        if ids[-1] in model.end_ids:
            break
    return ids[len(prompt_ids) :]
