import pytest

from steerscope.model import load
from steerscope.quantise import QuantisationSettings, gather_corpus


@pytest.fixture(scope="session")
def original(tiny_qwen2):
    return load(tiny_qwen2, device="cpu")


@pytest.fixture(scope="session")
def corpus(original):
    return gather_corpus(original, QuantisationSettings(replies=24, passages=24))
