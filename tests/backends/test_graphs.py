from dataclasses import replace

import pytest
import torch

import steerscope as ss
from steerscope.backends.packed import cuda_graphs as graphs
from tests.support.yardstick import random_direction

ON_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=ON_CUDA)])
def test_padded_replays_give_the_replies_of_ordinary_passes(tiny_llama, tiny_model, monkeypatch, device):
    """Without CUDA, the fixed-shape pass is called where its graph would be replayed."""
    replays, record = [], graphs.record if device == "cuda" else lambda forward, _device: forward

    def counted(forward, place):
        replay = record(forward, place)
        return lambda: replays.append(1) or replay()

    monkeypatch.setattr(graphs, "record", counted)
    monkeypatch.setattr(
        "steerscope.backends.packed.backend._GRAPH_SLOTS", 64
    )  # so that the pool moves meanwhile
    model = ss.load(tiny_llama, device=device)
    model.engine.limits = replace(model.engine.limits, rows=5, graphs=True)
    first, second = random_direction(model, 0, seed=1), random_direction(model, 2, seed=2)
    steering = [None, first.steer(1, "all"), first.steer(1) + second.steer(-2), second.project_out()]
    rows = [
        ss.Row(model.encode("Hi " * (1 + 9 * (n % 5))), steering[n % 4], 4 if n % 4 == 3 else 30, 1.0, seed=n)
        for n in range(12)
    ]
    assert [reply.ids for reply in model.complete(rows)] == [reply.ids for reply in tiny_model.complete(rows)]
    assert len(replays) > 30


def test_only_vectors_added_to_the_residual_run_on_a_graph(tiny_llama, tiny_model, monkeypatch):
    replays = []
    monkeypatch.setattr(graphs, "record", lambda forward, _device: lambda: replays.append(1) or forward())
    model = ss.load(tiny_llama, device="cpu")
    model.engine.limits = replace(model.engine.limits, graphs=True)
    direction = random_direction(model, length=8)
    on_graphs = {
        direction.steer([1, -1, 2, 0, 1]): True,
        direction.steer(1, range(3, 9)): True,
        direction.steer(1, point="mlp"): False,
        direction.steer(1, when=direction.reader.above(0)): False,
        direction.clamp(low=9): False,
    }
    for intervention, expected in on_graphs.items():
        replays.clear()
        row = ss.Row([5, 6], intervention, max_tokens=8)
        assert model.complete([row])[0].ids == tiny_model.complete([row])[0].ids
        assert bool(replays) == expected


@pytest.mark.parametrize(
    ("operation", "involves_host"),
    [
        (torch.sin, False),
        (bool, True),
        (torch.Tensor.item, True),
        (torch.nonzero, True),
        (lambda x: x.to("meta"), True),
    ],
)
def test_what_no_graph_can_replay_is_noticed(operation, involves_host):
    with torch.inference_mode():
        value = torch.ones(1)
        with graphs.HostWatch(value.device) as watch:
            operation(value)
    assert watch.involved_host == involves_host


def test_a_llama_pass_never_involves_the_host(tiny_llama, monkeypatch):
    watches = []

    def watched(forward, device):
        with graphs.HostWatch(device) as watch:
            forward()
        watches.append(watch.involved_host)

    monkeypatch.setattr(graphs, "record", watched)
    model = ss.load(tiny_llama, device="cpu", dtype="bfloat16")
    model.engine.limits = replace(model.engine.limits, graphs=True)
    assert len(model.complete([ss.Row([5, 6], max_tokens=8)])[0].ids) == 8
    assert watches == [False]
