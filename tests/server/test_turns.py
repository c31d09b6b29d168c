from collections import Counter
from types import SimpleNamespace

import pytest

from steerscope.server.turns import Turns


@pytest.fixture
def run(monkeypatch):
    """Takes turns among the parties, whose pieces of work last the given seconds. Returns each one's time."""
    clock, turns = SimpleNamespace(now=0.0), Turns()
    monkeypatch.setattr("steerscope.server.turns.time", SimpleNamespace(perf_counter=lambda: clock.now))

    def run(count, seconds, weights=None):
        spent = Counter()
        for _ in range(count):
            with turns.next(weights or dict.fromkeys(seconds, 1)) as party:
                clock.now += seconds[party]
                spent[party] += seconds[party]
        return spent

    return run


def test_time_follows_the_weights_and_not_the_size_of_the_pieces(run):
    spent = run(3100, {"slow": 10, "quick": 1}, {"slow": 1, "quick": 3})
    assert spent["quick"] == pytest.approx(3 * spent["slow"], rel=0.02)


def test_a_pause_neither_clears_a_debt_nor_earns_credit(run):
    run(1, {"slow": 10})
    run(1, {"quick": 1})
    assert run(9, {"slow": 10, "quick": 1}) == {"quick": 9}
    run(100, {"quick": 1})
    assert run(5, {"slow": 10, "quick": 1}) == {"slow": 10, "quick": 4}
