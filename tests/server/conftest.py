import pytest

import steerscope
from tests.server.clients import Client, random_direction
from tests.support.server import running_server


@pytest.fixture(scope="session")
def model(tiny_llama):
    return steerscope.load(tiny_llama)


@pytest.fixture(scope="session")
def direction(model):
    return random_direction(model)


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    with running_server(model, tmp_path_factory.mktemp("artifacts")) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    return Client(server.url)
