import json
import re
from dataclasses import asdict
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
from playwright.sync_api import expect

from steerscope.core import Direction
from steerscope.methods.means import pairs_digest
from steerscope.methods.pairs import Pair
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
    visitor.field("Name").press("Enter")
    return visitor.page.locator(".maker").get_by_role("status")


def cosine(found, wanted):
    [layer] = wanted.layers
    ours, theirs = found.vectors[layer], wanted.vectors[layer]
    return ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs)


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
    assert cosine(found, wanted) > 0.999
    assert PAIRS[0][0].encode() not in file.read_bytes()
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

    maker.wait_until_kept(f"steer.{NAME}=1&")
    maker.page.reload()
    expect(maker.page.locator(".slider")).to_have_count(3)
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
    maker.button("Delete pasted").press("Enter")
    expect(maker.slider("pasted")).to_have_count(0)
    expect(maker.button("Restore pasted")).to_be_focused()
    maker.page.keyboard.press("Enter")
    expect(maker.slider("pasted")).to_be_visible()
    maker.button("Delete pasted").click()
    expect(maker.open().page.locator(".slider")).to_have_count(3)


def test_pasted_prompts_are_used_as_python_uses_them_and_a_slider_can_be_edited(visitor, tiny_site):
    pairs = [Pair(f"How is day {day}?", *pair) for day, pair in enumerate(PAIRS)]
    pasted = "Prompt\tChosen\tRejected\n" + "".join(
        f"{p.prompt}\t{p.positive}\t{p.negative}\n" for p in pairs
    )
    expect(make(visitor.open(), "days", pasted, "")).to_contain_text("from 3 pairs")

    visitor.open().unfold("Make your own slider")
    expect(visitor.button("Download days")).to_have_accessible_name("Download days")
    visitor.button("Edit days").click()
    box = visitor.field("More like this")
    box.fill(box.input_value().rpartition("\n")[0])
    visitor.button("Remake slider").click()
    expect(visitor.page.get_by_role("list", name="Your sliders")).to_contain_text("2 pairs")
    found = Direction.load(visitor.download("Download days"))
    wanted = shipped_model(tiny_site).model.direction(pairs[:2])
    assert cosine(found, wanted) > 0.999


def test_a_downloaded_direction_names_its_pairs_as_python_does_in_any_order(visitor):
    # By code point the flamingo sorts last, and by UTF-16 unit before the full-width letter.
    pairs = [Pair(None, "🦩 yes", 'a "no"\n'), Pair(None, "Ｙes", "é\x7f"), Pair("Well?", "A", "B\\")]
    pairs += [Pair(None, "Yes", "z"), Pair(None, "Yes please", "a")]
    own = {"name": "mine", "pairs": [asdict(pair) for pair in pairs]}
    visitor.open(f"{CPU}#{urlencode({'v': 1, 'maxTokens': 1, 'own': json.dumps(own)})}")
    visitor.unfold("Make your own slider")
    provenance = Direction.load(visitor.download("Download mine")).provenance
    assert provenance["pairs_digest"] == pairs_digest(pairs[::-1])


def test_a_slider_that_cannot_be_stored_says_so_and_outlasts_other_links(visitor):
    visitor.page.add_init_script("Storage.prototype.setItem = () => { throw new DOMException('Full') }")
    outcome = make(visitor.open(), "mine", MORE, LESS)
    expect(visitor.page.locator(".live .steered .reply-head")).to_contain_text("mine")
    visitor.follow("#v=1&prompt=Hi&maxTokens=3")
    expect(outcome).to_contain_text("would not save")
    expect(visitor.page.get_by_role("list", name="Your sliders")).to_contain_text("for this visit only")


def link_with(name, pairs):
    own = {"name": name, "pairs": [{"positive": more, "negative": less} for more, less in pairs]}
    return "#" + urlencode(
        {"v": 1, "prompt": "Hi", "maxTokens": 3, f"steer.{name}": 0.5, "own": json.dumps(own)}
    )


def test_a_links_slider_can_be_saved_and_never_hides_another(visitor):
    visitor.open(CPU + link_with("cheer", PAIRS)).unfold("Make your own slider")
    expect(visitor.button("Download cheer")).to_contain_text(re.compile(r"needs the model, \d+ MB"))
    visitor.button("Save cheer").press("Enter")
    expect(visitor.button("Edit cheer")).to_be_focused()
    for name in ("cheer", "refusal"):
        visitor.open(CPU + link_with(name, PAIRS[:2]))
        expect(visitor.slider(f"{name} 2")).to_have_value("0.5")
        expect(visitor.slider(name)).to_have_value("0")
        expect(visitor.slider("cheer")).to_be_visible()


def test_a_links_slider_outlasts_a_reload_even_at_zero(visitor):
    visitor.open(CPU + link_with("cheer", PAIRS)).button("Reset to zero").click()
    visitor.wait_until_kept("maxTokens=3&own=")
    visitor.page.reload()
    expect(visitor.slider("cheer")).to_have_value("0")


def test_a_ninth_slider_is_not_saved_and_restoring_does_not_save_it(visitor):
    for number in range(9):
        visitor.open(CPU + link_with(f"n{number}", PAIRS)).unfold("Make your own slider")
        visitor.button(f"Save n{number}").click()
    expect(visitor.page.locator(".maker").get_by_role("status")).to_contain_text("You can keep 8")
    visitor.button("Delete n8").click()
    visitor.button("Restore n8").click()
    expect(visitor.slider("n8")).to_be_visible()
    expect(visitor.open().page.locator(".slider")).to_have_count(2 + 8)


def test_a_layer_stays_out_of_a_link_while_its_slider_is_at_zero(visitor):
    visitor.open(CPU + link_with("cheer", PAIRS) + "&layer.cheer=0").button("Reset to zero").click()
    assert "cheer" not in visitor.fragment()


@pytest.mark.parametrize("button", ["Stop", "Reset to zero"])
def test_a_long_fit_says_so_and_can_be_cut_short(visitor, button):
    # Each example waits a second, so the whole fit would outlast the test.
    visitor.plant("const wait = setTimeout; self.setTimeout = (call, ms) => wait(call, ms ?? self.pause)")
    visitor.open(f"{CPU}#v=1&maxTokens=2").generate()
    visitor.page.workers[0].evaluate("self.pause = 1000")
    pairs = [(f"Yes {n}", f"No {n}") for n in range(50)]
    visitor.page.evaluate("fragment => { location.hash = fragment }", link_with("slow", pairs))
    expect(visitor.page.locator("#engine")).to_contain_text("Reading the examples of “slow”")
    visitor.button(button).click()
    expect(visitor.button("Stop")).to_have_count(0)
    expect(visitor.page.locator("#engine")).to_contain_text("Running")
    expect(visitor.problem).to_be_empty()
    # The earlier replies were to another prompt.
    expect(visitor.reply("Steered")).to_have_count(0 if button == "Stop" else 1)


@pytest.mark.parametrize(
    ("name", "more", "less", "message"),
    [
        ("new", MORE, "Only one.", "have 3 and 1 lines"),
        ("new", "a\tb\tc", "", "a first row that names them"),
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
