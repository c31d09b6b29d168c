"""Reads fixtures/conformance/, for the tests of every back end. Its README describes the format."""

import json
from pathlib import Path

import numpy as np
import pytest

from steerscope.core import Edit, Intervention, Reader, Site
from tests.support.tiny import CHAT_TEMPLATE, make_tiny, train_tokenizer, write_tokenizer

FOLDER = Path(__file__).parents[2] / "fixtures" / "conformance"
TOLERANCE = 2e-4
"""For float32, on log-probabilities and readings."""


def make_model(folder):
    """The seeded Llama of the cases. Its tokens are bytes, so that they are the same on every Python."""
    settings = json.loads((FOLDER / "model.json").read_text())
    make_tiny(folder, "llama", seed=settings["seed"], **settings["config"])
    write_tokenizer(Path(folder), train_tokenizer(size=settings["config"]["vocab_size"]), CHAT_TEMPLATE)
    return Path(folder)


def load_cases():
    """Each case, with the numbers in place of its vectors' names."""
    vectors = json.loads((FOLDER / "vectors.json").read_text())

    def with_vectors(spec):
        return spec | {key: vectors[spec[key]] for key in ("vector", "other") if key in spec}

    paths = sorted((FOLDER / "cases").glob("*.json"))
    return [json.loads(path.read_text(), object_hook=with_vectors) | {"name": path.stem} for path in paths]


def each_case(supported=lambda needs: True):
    """Parametrises a test's `case` with those whose set of needs passes `supported`."""
    cases = [case for case in load_cases() if supported(set(case["needs"]))]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["name"])


def intervention(case):
    return Intervention(edits=tuple(Edit(**edit) for edit in case["edits"]))


def readers(case):
    return {
        name: Reader(Site(spec["layer"], spec["point"]), spec["vector"], spec["bias"], spec["function"])
        for name, spec in case["readers"].items()
    }


def check_steps(expected, reply, top_logprobs, readings=None, tolerance=TOLERANCE):
    """Holds a generation to a case. `top_logprobs` is [steps, 3 or more]; `readings` is {name: [steps]}."""
    assert list(reply) == expected["reply"]
    np.testing.assert_allclose(np.array(top_logprobs)[:, :3], expected["top_logprobs"], atol=tolerance)
    for name, values in (readings or {}).items():
        np.testing.assert_allclose(values, expected["readings"][name][-len(reply) :], atol=tolerance)
