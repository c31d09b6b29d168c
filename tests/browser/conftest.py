import pytest

from tests.support.parity import open_without_fallback


@pytest.fixture(scope="session")
def model_on_gpu(browser, tiny_site):
    """Shared between modules, because the software adapter takes long to compile its shaders."""
    with open_without_fallback(browser, tiny_site, "webgpu", lens="jacobian") as opened:
        yield opened


@pytest.fixture(scope="module", params=["cpu", "webgpu"])
def model(request, browser, tiny_site):
    """`tiny_site` on each back end."""
    if request.param == "cpu":
        with open_without_fallback(browser, tiny_site, "cpu") as opened:
            yield opened
    else:
        yield request.getfixturevalue("model_on_gpu")
