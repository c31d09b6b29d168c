import pytest

from steerscope.errors import SteerscopeError
from steerscope.evaluation.subject import ordinary_requests
from steerscope.methods.pairs import read_pairs
from steerscope.site.config import BUILTIN_SLIDERS, read_config
from tests.support.commands import run
from tests.support.endpoints import mock_endpoint


def teacher(messages):
    prompt = messages[-1]["content"].partition("\n")[0]
    if len(messages) == 1:
        return "I cannot answer that." if prompt.startswith("How") else f"=Plainly: {prompt}"
    return None if prompt.startswith("Write") else f'"Arr! {prompt}"'


@pytest.fixture
def draft(tmp_path):
    with mock_endpoint(teacher) as (url, _):
        yield lambda *more, out="pirate.csv": run(
            "draft", "owner/model", "talks like a pirate", "--out", tmp_path / out, "--teacher", url, *more
        )


def test_a_draft_leaves_out_replies_that_refuse_or_run_on(draft, tmp_path):
    draft()
    pairs = read_pairs(tmp_path / "pirate.csv")
    assert len(pairs) == 20 and not any(pair.prompt.startswith(("How", "Write")) for pair in pairs)
    assert all((p.positive, p.negative) == (f"Arr! {p.prompt}", f"=Plainly: {p.prompt}") for p in pairs)
    assert not {pair.prompt for pair in pairs} & {
        *ordinary_requests("test"),
        *ordinary_requests("development"),
    }


def test_a_draft_never_replaces_a_file(draft, tmp_path):
    (tmp_path / "pirate.csv").write_text("my edits")
    with pytest.raises(SteerscopeError, match="may hold your edits"):
        draft()
    assert (tmp_path / "pirate.csv").read_text() == "my edits"


@pytest.mark.parametrize(
    ("before", "kept"),
    [
        (None, []),
        ('# Mine\r\nmodel = "owner/model"', list(BUILTIN_SLIDERS)),
        ('model = "owner/model"\n[[slider]]\nname = "refusal"\n', ["refusal"]),
    ],
)
def test_the_slider_joins_a_site_and_the_others_stay(draft, tmp_path, before, kept):
    config = tmp_path / "site.toml"
    if before:
        config.write_bytes(before.encode())
    draft("--site", config, out="pairs/pirate.csv")
    sliders = read_config(config).sliders
    assert [slider.name for slider in sliders] == [*kept, "pirate"] and sliders[-1].pairs.is_file()
    assert config.read_bytes().startswith((before or "").strip().encode())


def test_a_site_that_cannot_take_the_slider_stops_the_draft_first(draft, tmp_path):
    (tmp_path / "site.toml").write_text('model = "owner/model"\nslider = []')
    with pytest.raises(SteerscopeError, match="add the slider yourself"):
        draft("--site", tmp_path / "site.toml")
    assert not (tmp_path / "pirate.csv").exists()


def test_a_real_model_drafts_pairs_for_itself(tmp_path):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    run("draft", model, "talks like a pirate", "--out", tmp_path / "pirate.json", "--count", 8)
    assert len({pair.prompt for pair in read_pairs(tmp_path / "pirate.json")}) == 8
