from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from steerscope.steering import Direction, Pair
from tests.support.parity import read_manifest, shipped_model
from tests.support.sites import build_site
from tests.support.visitor import CPU, read_json, visiting

NAME = "constructor"
PAIRS = [
    ("What a lovely day!", "What a dreadful day."),
    ("I love it.", "I hate it."),
    ("Yes, gladly!", "No."),
]
MORE, LESS = ("\n".join(side) for side in zip(*PAIRS, strict=True))


def make(visitor, name, more, less):
    visitor.unfold("Make your own slider")
    for label, text in (("Name", name), ("More like this", more), ("Less like this", less)):
        visitor.field(label).fill(text)
    visitor.button("Make slider").click()
    return visitor.page.locator(".maker").get_by_role("status")


@pytest.fixture(scope="module")
def maker(browser, tiny_site):
    with visiting(browser, tiny_site) as visitor:
        visitor.open(f"{CPU}#v=1&prompt=Hello&maxTokens=10")
        expect(make(visitor, NAME, MORE + "\n\n", LESS)).to_contain_text("is ready")
        yield visitor


def test_its_direction_is_pythons_and_makes_a_site_slider(maker, tiny_site, tiny_llama, tmp_path):
    maker.unfold("Make your own slider")
    file = tmp_path / "mine.safetensors"
    file.write_bytes(maker.download(f"Download {NAME}").read_bytes())
    model = shipped_model(tiny_site).model
    found, wanted = Direction.load(file), model.direction([Pair(None, *pair) for pair in PAIRS])
    found.check(model.identity)
    [layer] = wanted.layers
    ours, theirs = found.vectors[layer], wanted.vectors[layer]
    assert ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs) > 0.999
    assert found.norms[layer] == pytest.approx(wanted.norms[layer], rel=1e-3)

    toml = 'examples = ["Hi"]\nslider = [{ name = "mine", direction = "mine.safetensors" }]'
    [slider] = read_manifest(build_site(tiny_llama, tmp_path / "dist", toml)).sliders
    assert slider.layers == [layer]


def test_it_steers_survives_a_reload_and_travels_in_a_link(maker, browser, tiny_site):
    expect(maker.page.locator(".slider").last).to_contain_text("uncalibrated")
    maker.slider(NAME).press("End")
    maker.settle()
    reply, link = maker.reply("Steered").text_content(), maker.fragment()
    assert reply != maker.reply("Unsteered").text_content()

    maker.page.reload()
    maker.slider(NAME).press("End")
    maker.generate()
    assert maker.reply("Steered").text_content() == reply

    with visiting(browser, tiny_site) as friend:
        expect(friend.open(CPU + link).slider(NAME)).to_have_value("1")
        assert not friend.downloaded
        friend.generate()
        assert friend.reply("Steered").text_content() == reply


def test_pasted_columns_give_the_same_direction_and_a_slider_can_be_deleted(maker):
    pasted = "Negative\tPositive\n" + "".join(f"{less}\t{more} \n" for more, less in PAIRS)
    expect(make(maker, "pasted", pasted, "")).to_contain_text("is ready")
    typed, other = (Direction.load(maker.download(f"Download {name}")) for name in (NAME, "pasted"))
    assert np.array_equal(*(direction.vectors[typed.layers[0]] for direction in (typed, other)))
    maker.button("Delete pasted").click()
    maker.page.reload()
    expect(maker.page.get_by_role("slider")).to_have_count(3)


@pytest.mark.parametrize(
    ("name", "more", "less", "message"),
    [
        ("new", MORE, "Only one.", "have 3 and 1 lines"),
        ("new", "a\tb\tc", "", "line 1 has 3"),
        ("new", "a\n" * 51, "b\n" * 51, "2 to 50 pairs"),
        ("refusal", MORE, LESS, "already a slider named"),
        ("new", MORE, MORE, "identical"),
    ],
    ids=["uneven", "three columns", "too many", "name taken", "identical"],
)
def test_bad_examples_are_explained_and_kept(maker, name, more, less, message):
    expect(make(maker, name, more, less)).to_contain_text(message)
    expect(maker.field("More like this")).to_have_value(more)
    expect(maker.slider("new")).to_have_count(0)


def test_sliders_stored_in_version_1_open_beside_a_damaged_one(visitor):
    stored = read_json(Path(__file__).parents[3] / "fixtures/page/sliders-v1.json")
    save = "all => localStorage.setItem('steerscope:/lab/demo/:sliders-v1', JSON.stringify(all))"
    visitor.open().page.evaluate(save, [None, *stored])
    expect(visitor.open().slider("cheer")).to_be_visible()
