"""What a conformance case means, in float64 numpy, from its JSON alone. It imports nothing of Steerscope.

Each kind of edit is written from its definition, not through the primitive that the back ends share.
"""

import numpy as np

TOP = 3


def expected(case, weights, config):
    """The greedy reply of a Llama with these weights, its likeliest tokens, and the readings."""
    ids, prompt_length = list(case["ids"]), len(case["ids"])
    for _ in range(case["steps"]):
        logits, seen, margin = run(ids, prompt_length, case["edits"], weights, config)
        ids.append(int(logits[-1].argmax()))
    logits = logits[prompt_length - 1 :]
    logprobs = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
    top = np.argsort(-logprobs)[:, :TOP]
    return {
        "reply": ids[prompt_length:],
        "top_ids": top.tolist(),
        "top_logprobs": np.take_along_axis(logprobs, top, -1).round(6).tolist(),
        "readings": {name: _read(reader, seen).round(6).tolist() for name, reader in case["readers"].items()},
        "gate_margin": None if margin == np.inf else round(float(margin), 6),
    }


def run(ids, prompt_length, edits, weights, config):
    """Logits, the activations by (layer, point), and how near any token came to a gate's threshold."""
    seen, margins = {}, [np.inf]

    def site(layer, point, h):
        seen[layer, point] = h = h.copy()
        for edit in (edit for edit in edits if _site(edit) == (layer, point)):
            for position, strength in _strengths(edit, len(ids), prompt_length).items():
                if gate := edit.get("when"):
                    excess = seen[_site(gate)][position] @ gate["vector"] - gate["threshold"]
                    margins.append(abs(excess))
                    strength *= excess > 0
                h[position] += strength * (_edited(edit, h[position]) - h[position])
        return h

    def norm(h, name):
        return (
            h / np.sqrt((h * h).mean(-1, keepdims=True) + config["rms_norm_eps"]) * weights[name + ".weight"]
        )

    embedding = np.asarray(weights["model.embed_tokens.weight"], np.float64)
    h = site(0, "embedding", embedding[ids])
    for layer in range(config["num_hidden_layers"]):
        block = f"model.layers.{layer}."
        q, k, v = (
            norm(h, block + "input_layernorm") @ weights[f"{block}self_attn.{n}_proj.weight"].T for n in "qkv"
        )
        h = h + site(
            layer, "attention", _attend(q, k, v, config) @ weights[block + "self_attn.o_proj.weight"].T
        )
        x = norm(h, block + "post_attention_layernorm")
        gate, up = (x @ weights[f"{block}mlp.{name}_proj.weight"].T for name in ("gate", "up"))
        h = h + site(
            layer, "mlp", (gate / (1 + np.exp(-gate)) * up) @ weights[block + "mlp.down_proj.weight"].T
        )
        h = site(layer, "residual", h)
    return norm(h, "model.norm") @ weights.get("lm_head.weight", embedding).T, seen, min(margins)


def _attend(q, k, v, config):
    count, heads = len(q), config["num_attention_heads"]
    size = q.shape[1] // heads
    q, k, v = (x.reshape(count, -1, size).repeat(q.shape[1] // x.shape[1], axis=1) for x in (q, k, v))
    turn = np.exp(
        1j * np.arange(count)[:, None, None] * config["rope_theta"] ** -(np.arange(0, size, 2) / size)
    )
    q, k = ((x[..., : size // 2] + 1j * x[..., size // 2 :]) * turn for x in (q, k))
    scores = np.exp(np.einsum("qhd,khd->hqk", q, k.conj()).real / size**0.5) * np.tri(count)
    return np.einsum("hqk,khd->qhd", scores / scores.sum(-1, keepdims=True), v).reshape(count, -1)


def _site(spec):
    return spec["layer"], spec.get("point", "residual")


def _strengths(edit, count, prompt_length):
    scopes = {
        "all": range(count),
        "prompt": range(prompt_length),
        "generated_tokens": range(prompt_length - 1, count),
    }
    positions = [at + prompt_length * (at < 0) for at in edit.get("positions") or scopes[edit["scope"]]]
    profile = edit.get("profile") or [1]
    return {
        at: edit["strength"] * profile[min(n, len(profile) - 1)]
        for n, at in enumerate(positions)
        if at < count
    }


def _edited(edit, h):
    vector = np.array(edit["vector"], np.float64)
    unit = vector / np.linalg.norm(vector)
    match edit["kind"]:
        case "add":
            return h + vector
        case "patch":
            return vector
        case "project_out":
            return h - (h @ unit) * unit
        case "clamp":
            return (
                h + (np.clip(h @ unit, edit.get("low", -np.inf), edit.get("high", np.inf)) - h @ unit) * unit
            )
        case "swap":
            basis = np.stack([unit, edit["other"] / np.linalg.norm(edit["other"])], axis=1)
            coordinates = np.linalg.pinv(basis) @ h
            return h + basis @ (coordinates[::-1] - coordinates)


def _read(reader, seen):
    value = seen[_site(reader)] @ reader["vector"] + reader["bias"]
    return {None: value, "sigmoid": 1 / (1 + np.exp(-value)), "relu": np.maximum(value, 0)}[
        reader["function"]
    ]
