import re
import tomllib
from pathlib import Path

import pytest

from steerscope.errors import SteerscopeError
from steerscope.methods.pairs import builtin_names
from steerscope.site import starter
from steerscope.site.config import BUILTIN_SLIDERS, SiteConfig, SliderConfig, SwapConfig, read_config

MODEL = 'model = "owner/model"\n'
SEA = '[[slider]]\nname = "sea"\nword = "Ocean"\n'
SWAP = '[[swap]]\nprompt = "Where is Italy?"\nword = "Italy"\n'
ROOT = Path(__file__).parents[2]


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "site.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_config(path)

    return read


def test_a_model_alone_gets_every_builtin_slider(read):
    assert sorted(slider.name for slider in read(MODEL).sliders) == sorted(builtin_names())


def test_an_empty_list_gives_no_sliders(read):
    assert read(MODEL + "slider = []").sliders == []


def test_an_example_word_gives_way_to_a_slider_that_has_it(read):
    assert read(MODEL + 'words = ["ocean", "sea", "ice  cream", "ice cream"]\n' + SEA).example_words == [
        "ice cream"
    ]


def test_paths_are_relative_to_the_file(read, tmp_path):
    (tmp_path / "checkpoint").mkdir()
    (tmp_path / "pirate.csv").touch()
    config = read('model = "checkpoint"\n[[slider]]\nname = "pirate"\npairs = "pirate.csv"')
    assert Path(config.model) == tmp_path / "checkpoint"
    assert config.sliders[0].pairs == tmp_path / "pirate.csv"


def test_a_file_saved_by_notepad_reads_the_same(read):
    text = MODEL + 'title = "Café"\ntext = """One\n\nTwo"""\n'
    assert read(text.replace("\n", "\r\n").encode("utf-8-sig")) == read(text)


def test_colours_and_addresses_take_one_form(read):
    config = read(MODEL + 'accent = "#F80"\nurl = "https://example.org/demo"')
    assert (config.accent, config.url) == ("#ff8800", "https://example.org/demo/")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('title = "x"', "`model` is missing"),
        ('model = "./nowhere"', "`model`: there is no folder"),
        (MODEL + 'Title = "x"', "`Title`: there is no such key. The nearest is `title`"),
        (MODEL + '[[sliders]]\nname = "refusal"', "The nearest is `slider`"),
        (MODEL + '[slider]\nname = "refusal"', "[[slider]], in double brackets"),
        (MODEL + '[[slider]]\nname = "refusal"\ntitle = "x"', "move it above the first [[slider]]"),
        (MODEL + '[[slider]]\nname = "refusal"\nlayer = "3"', "`slider` number 1, `layer`: should be"),
        (MODEL + '[[slider]]\nname = "refusal"\nlayer = true', "`layer`: should be a valid integer"),
        (MODEL + '[[slider]]\nname = "pirate"', "needs `pairs`, `direction` or `word`"),
        (MODEL + SEA + "layer = 3", "`slider` number 1: `layer` does not go with `word`"),
        (MODEL + 'slider = [{name = "sea", word = " "}]', "`word`: String should have at least 1"),
        (MODEL + "jacobian_lens = false\n" + SEA, "a slider's `word` needs the Jacobian lens"),
        (MODEL + 'jacobian_lens = false\nwords = ["sea"]', "`words` needs the Jacobian lens"),
        (MODEL + 'words = "sea"', "`words`: should be a valid list"),
        (MODEL + '[swap]\nword = "a"', "[[swap]], in double brackets"),
        (MODEL + SWAP, "`swap` number 1, `to` is missing"),
        (MODEL + SWAP + 'to = "Italy"', "`swap` number 1: `word` and `to` are the same"),
        (MODEL + SWAP + 'to = "Peru"\nanswers = "Lima"', "The nearest is `answer`"),
        (MODEL + SWAP + 'to = "Peru"\nwords = []', "move it above the first [[swap]]"),
        (MODEL + '[[slider]]\nname = "pirate"\npairs = "gone.csv"', "`pairs`: there is no"),
        (MODEL + '[[slider]]\nname = "refusal"\nfeature = 3', "`feature` needs a `direction`"),
        (MODEL + 'slider = [{name = "refusal"}, {name = "Refusal"}]', "2 sliders are named 'refusal'"),
        (MODEL + 'accent = "red; background: url(x)"', "`accent`: should be a colour"),
        (MODEL + 'weights_url = "https://a.example; script-src *"', "`weights_url`: should be an address"),
        (MODEL + 'weights_url = "http://example.org/"', "`weights_url`: should be an address"),
        (MODEL + "examples = []", "`examples`: List should have at least 1"),
        (MODEL + f"examples = {['a'] * 13}", "`examples`: List should have at most 12"),
        (MODEL + "context_length = 1_000_000", "`context_length`: should be less than or equal to 8192"),
        (MODEL + "title = “curly”", "line 2"),
        (MODEL.encode("utf-16"), "not UTF-8"),
        (MODEL + "examples = " + "[" * 5000 + "]" * 5000, "nested"),
        (MODEL + "#" * 1_000_000, "the limit is 1,000,000"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_is_named(read, content, message):
    with pytest.raises(SteerscopeError, match=re.escape(message)):
        read(content)


def test_the_starter_lists_the_builtins_and_its_comments_are_real_keys():
    path = Path(starter.__file__).with_name("site.toml")
    assert tuple(slider.name for slider in read_config(path).sliders) == BUILTIN_SLIDERS
    uncommented = tomllib.loads(re.sub(r"(?m)^# (?=\w+ = |\[\[)", "", path.read_text()))
    assert set(uncommented["slider"][-1]) <= set(SliderConfig.model_fields)
    assert SwapConfig(**uncommented["swap"][0]).answer
    assert set(uncommented) - {"slider", "swap"} <= set(SiteConfig.model_fields)


def test_the_manual_has_every_key():
    manual = (ROOT / "docs/site.md").read_text()
    keys = {*SiteConfig.model_fields, *SliderConfig.model_fields, *SwapConfig.model_fields}
    keys -= {"sliders", "swaps"}
    assert [key for key in keys if f"`{key}`" not in manual] == []


@pytest.mark.parametrize(
    "path", [ROOT / "site.toml", *ROOT.glob("examples/*.toml"), *ROOT.glob("examples/*/site.toml")], ids=str
)
def test_the_checkouts_own_files_are_valid(path):
    assert "/" in read_config(path).model
