import pytest

from tests.docs.tutorials import FOLDER, pictures, run_page
from tests.support.tiny import make_tiny

# What a page needs of the tiny model that stands in for the real one.
NEEDS = {"fact": {"added_tokens": [" France", " Japan", " Paris", " Tokyo"], "num_hidden_layers": 8}}


@pytest.mark.usefixtures("hosted_service")
@pytest.mark.parametrize("page", sorted(FOLDER.glob("*.md")), ids=lambda page: page.stem)
def test_a_tutorial_runs_and_draws_its_pictures(page, tmp_path, tmp_path_factory, tiny_llama):
    model = (
        make_tiny(tmp_path_factory.mktemp("model"), **NEEDS[page.stem]) if page.stem in NEEDS else tiny_llama
    )
    code = "".join(run_page(page, tmp_path, model))
    assert code and pictures(page)
    for name in pictures(page):
        assert (FOLDER / name).is_file()
        assert (tmp_path / name).is_file() == (name in code)
