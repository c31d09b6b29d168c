"""Interventions, conditions and surveys, written so that both release 0.1.0 and this tree can make them.

With 0.1.0's `pipeline` on PYTHONPATH, `python -m tests.release.recipes` writes `fixtures/release-0.1.0`.
The checkpoint is kept there too, because a model's name holds the hash of its files.
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
from safetensors.numpy import save_file

import steerscope as ss
from steerscope.protocol import Condition
from tests.support import tiny
from tests.support.server import running_server

RELEASE = Path(__file__).parents[2] / "fixtures" / "release-0.1.0"
CHECKPOINT, AUTOENCODER = RELEASE / "checkpoint", RELEASE / "autoencoder"
SCOPES = ("generated_tokens", "prompt", "all")
FIRST, SECOND = np.array([[3, 0, -4, 0, 0.1, 0, 1, 2], [0, 1, 0, -2, 0, 0.7, 0, 1]])


def interventions(identity):
    one = ss.Direction({1: FIRST}, {1: 2.5}, identity)
    two = ss.Direction({0: SECOND, 1: -FIRST}, {0: 1.5, 1: 2.5}, identity)
    anonymous = replace(one, model=None)
    feature = ss.read_direction(AUTOENCODER, identity, feature=2)
    probe = ss.Probe.load(RELEASE / "fitted.probe")
    made = {
        "none": ss.Intervention(),
        "default": one.steer(0.3),
        "zero": one.steer(-0.0),
        "negative": one.steer(-2),
        "two layers": two.steer(0.5),
        "no model": anonymous.steer(0.3),
        "no model, projected": anonymous.project_out(),
        "half projected": two.project_out(0.5),
        "norm matched": two.norm_matched().steer(0.3),
        "algebra": (one - 0.5 * two).steer(1),
        "feature": feature.steer(4),
        "feature projected": feature.project_out(),
        "probe": probe.steer(0.3),
        "probe, positional": probe.steer(0.3, "all", "plain"),
        "probe projected": probe.project_out(1, "prompt"),
        "add, then project": one.steer(0.3) + two.project_out(),
        "project, then add": two.project_out() + one.steer(0.3),
        "sum": sum([anonymous.steer(1, "prompt"), two.steer(-1, "all"), feature.steer(2)]),
    }
    for scope in SCOPES:
        made[f"project {scope}"] = one.project_out(scope=scope)
        for normalisation in (None, "residual_norm", "plain"):
            made[f"add {scope} {normalisation}"] = one.steer(0.7, scope=scope, normalisation=normalisation)
    return made


def conditions(identity):
    steering, probes = interventions(identity), {"risk": ss.Probe.load(RELEASE / "fitted.probe")}
    feature = {"feature": 1, "strength": 3}
    whole_reply = ss.CaptureSpec(layers=[1, 2], position="all", source="generation", stage="after_steering")
    made = {name: {"intervention": intervention} for name, intervention in steering.items()} | {
        "capture": {"capture": ss.CaptureSpec(layers=[2, 0])},
        "capture at indices": {"capture": ss.CaptureSpec(layers=[1], position=(0, -1))},
        "steered capture": {"intervention": steering["default"], "capture": whole_reply},
        "probes": {"probes": probes},
        "probes and capture": {"intervention": steering["sum"], "probes": probes, "capture": whole_reply},
        "features": {"features": [feature, {"feature": 0, "strength": -1, "scope": "all"}]},
        "top features": {"top_features": 2, "features": [feature]},
    }
    return {name: Condition(**fields).model_dump(mode="json") for name, fields in made.items()}


def register(url, bodies):
    with httpx.Client(base_url=url) as client:
        return {
            name: client.post("/v1/models", json=body).raise_for_status().json()["id"]
            for name, body in bodies.items()
        }


def survey(url, identity, folder, cache):
    from edsl import QuestionFreeText

    from steerscope import edsl

    baseline = edsl.connect(url, artifacts=folder, max_tokens=3, seed=1)
    steered = baseline.using(temperature=0).steer(interventions(identity)["default"])
    scored = steered.under(probes={"risk": ss.Probe.load(RELEASE / "fitted.probe")})
    question = QuestionFreeText(question_name="day", question_text="How was your day?")
    return edsl.answers(edsl.run(question.by([baseline, steered, scored]), cache=cache))


def _write_inputs():
    CHECKPOINT.mkdir(parents=True)
    tokenizer = tiny.train_tokenizer(size=259)
    tiny.write_tokenizer(CHECKPOINT, tokenizer, tiny.CHAT_TEMPLATE)
    (CHECKPOINT / "tokenizer.json").write_text(tokenizer.to_str())
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "vocab_size": 259}
    config = {"model_type": "llama", "dtype": "float32"} | tiny.COMMON | tiny.KINDS["llama"] | sizes
    tiny.write_weights(CHECKPOINT, config, tiny.generate_weights(config))
    AUTOENCODER.mkdir()
    rng, shapes = np.random.default_rng(0), {"W_enc": (8, 4), "W_dec": (4, 8), "b_enc": 4, "b_dec": 8}
    weights = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    save_file(weights, AUTOENCODER / "sae_weights.safetensors")
    (AUTOENCODER / "cfg.json").write_text(json.dumps({"hook_name": "blocks.1.hook_resid_post"}))


def _record():
    from edsl import Cache

    assert "loop_guard" not in ss.Row.__dataclass_fields__, "Put release 0.1.0 on PYTHONPATH."
    _write_inputs()
    model = ss.load(str(CHECKPOINT.relative_to(Path.cwd())))
    prompts = [f"Take {number}{'?.'[number % 2]}" for number in range(24)]
    ss.Probe.fit(model.capture(prompts, 1), [p.endswith("?") for p in prompts]).save(RELEASE / "fitted.probe")
    made, cache, prompt = interventions(model.identity), Cache(), model.encode("Hi")
    with (
        tempfile.TemporaryDirectory() as folder,
        running_server(model, folder, sae=str(AUTOENCODER)) as server,
    ):
        names = register(server.url, conditions(model.identity))
        stored = {file.name: json.loads(file.read_text()) for file in Path(folder).glob("owners/*/models/*")}
        survey(server.url, model.identity, folder, cache)
    tables = {
        "interventions": {
            name: {
                "digest": intervention.digest,
                "json": json.loads(intervention.to_json()),
                "ids": model.complete([ss.Row(prompt, intervention, 6, repetition_penalty=1)])[0].ids,
            }
            for name, intervention in made.items()
        },
        "names": names,
        "stored-conditions": stored,
        "edsl-cache": cache.to_dict(add_edsl_version=False),
    }
    for name, table in tables.items():
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
        (RELEASE / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    _record()
