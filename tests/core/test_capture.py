import numpy as np
import pytest

from steerscope.core import Capture, CaptureSpec
from steerscope.errors import SteerscopeError
from tests.core.examples import MODEL

# Six tokens, of which four are the prompt. Every number of token t is t.
RESIDUALS = np.arange(6, dtype=np.float32)[:, None, None] * np.ones((1, 1, 4), np.float32)


def take(position, source="generation"):
    spec = CaptureSpec.of(layers=[2], position=position, source=source)
    return Capture.from_residuals(RESIDUALS, 4, spec, MODEL, "prompt", "reply")


@pytest.mark.parametrize(
    ("position", "expected"),
    [
        ("last_prompt_token", [3]),
        ("prompt_mean", [2]),
        ("last_reply_token", [5]),
        ("reply_mean", [4.5]),
        ("all", [0, 1, 2, 3, 4, 5]),
        ([1, -1], [1, 5]),
        (2, [2]),
    ],
)
def test_each_position_reads_its_tokens(position, expected):
    assert take(position)[2][:, 0].tolist() == expected


def test_joined_captures_know_each_rows_text_and_token():
    joined = Capture.from_bytes(Capture.concatenate([take([1, -1])] * 2).to_bytes())
    assert (joined.example_of.tolist(), joined.positions.tolist()) == ([0, 0, 1, 1], [1, 5, 1, 5])
    assert (joined.spec.source, joined.spec.stage, joined.norms) == ("generation", "before_steering", {2: 6})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: take([6]), "position 6 of 6 tokens"),
        (lambda: take("reply_mean", "prompt"), "needs source"),
        (lambda: take("last"), "last_prompt_token"),
        (lambda: take("all")[3], r"Layer 3 was not captured, only \[2\]"),
        (lambda: Capture.concatenate([take(1), take(1, "replay")]), "different ways"),
    ],
)
def test_each_mistake_says_which_it_is(mistake, message):
    with pytest.raises(SteerscopeError, match=message):
        mistake()
