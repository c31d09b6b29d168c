import numpy as np
import pytest

import steerscope as ss
from tests.support.calibrations import PIRATE

PROMPTS = ["Hi", "A class is"]


def test_each_row_of_a_generation_has_its_token(tiny_model):
    settings = {"max_tokens": 12, "temperature": 2, "seed": 1}
    taken = tiny_model.capture(PROMPTS, 1, "all", source="generation", **settings)
    capture = ss.Capture.from_bytes(taken.to_bytes())
    for number, prompt in enumerate(map(tiny_model.encode, PROMPTS)):
        [reply] = tiny_model.complete([ss.Row(prompt, **settings)])
        rows = capture.example_of == number
        assert capture.token_ids[rows].tolist() == prompt + reply.ids
        [replayed] = tiny_model.residuals([capture.token_ids[rows].tolist()], levels=[2])
        np.testing.assert_allclose(capture[1][rows], replayed[:, 0], atol=1e-4)
    assert capture.tokens == [tiny_model.label(token) for token in capture.token_ids.tolist()]


def test_a_capture_says_whether_its_reply_was_cut_off(tiny_model):
    def take(**settings):
        return tiny_model.capture("Hi", 1, "all", source="generation", max_tokens=3, **settings)

    cut, ended = take(), take(logit_bias={min(tiny_model.end_ids): 100})
    assert [capture.examples[0].cut_off for capture in (cut, ended)] == [True, False]
    assert "1 of them cut off" in repr(cut)
    assert ended.token_ids.tolist() == tiny_model.encode("Hi")
    assert tiny_model.capture("Hi", 1, replies="Hello").examples[0].cut_off is None


def test_a_mean_has_no_token(tiny_model):
    assert tiny_model.capture(PROMPTS, 1, "prompt_mean").tokens == [None, None]


def test_a_probe_never_silently_scores_a_capture_from_before_its_own_steering(tiny_model):
    texts = [reply for pair in PIRATE.pairs for reply in (pair.positive, pair.negative)]
    probe = ss.Probe.fit(tiny_model.capture(texts, layers=[1]), [True, False] * len(PIRATE.pairs))

    def captured(strength, **stage):
        capture = tiny_model.capture("Hello", layers=[1], intervention=probe.steer(strength), **stage)
        return ss.Capture.from_bytes(capture.to_bytes())

    with pytest.raises(ss.SteerscopeError, match='stage="after_steering"'):
        probe.score(captured(0.5))
    low, high = (probe.logit(captured(strength, stage="after_steering")) for strength in (-0.5, 0.5))
    assert low < probe.logit(captured(0)) < high
