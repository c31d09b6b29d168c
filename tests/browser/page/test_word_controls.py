"""Words as sliders, removals, swaps and coloured replies: recorded, and live against Python."""

import json
import re
import shutil
from urllib.parse import urlencode

import numpy as np
import pytest
from playwright.sync_api import expect

from steerscope.core import Direction, Row
from steerscope.core.vectors import with_length
from tests.support.access import assert_accessible
from tests.support.parity import read_manifest, shipped_model
from tests.support.visitor import CPU, MARKUP, read_json, visiting

FRANCE, SEA = "What is the capital of France?", "Tell me about the sea."
START = "#v=1&prompt=Hi&maxTokens=8"
USABLE = 0.8


@pytest.fixture(scope="module")
def measured_site(tiny_site, tmp_path_factory):
    site = shutil.copytree(tiny_site, tmp_path_factory.mktemp("measured") / "dist")
    manifest = read_json(site / "manifest.json")
    manifest["words"] |= {
        "usable": [0, USABLE],
        "coherent": 0.9,
        "limit": 1,
        "evidence": "evidence.html#words",
    }
    [first, *_] = manifest["page"]["examples"][0]["steered"]["ocean"]
    opening = {
        "kind": "word",
        "name": "ocean",
        "other": None,
        "strength": first["strength"],
        "prompt": FRANCE,
    }
    manifest["page"]["opening"] = opening
    (site / "manifest.json").write_text(json.dumps(manifest))
    return site


@pytest.fixture(scope="module")
def loaded(browser, measured_site):
    with visiting(browser, measured_site, has_touch=True) as visitor:
        # At zero, but read in every reply.
        add_word(visitor.open(CPU + START), "moon")
        visitor.generate()
        visitor.page.get_by_label("Colour by").select_option("moon")
        yield visitor


@pytest.fixture
def live(loaded):
    loaded.page.set_viewport_size({"width": 1280, "height": 720})
    loaded.follow(START)
    return loaded


@pytest.fixture(scope="module")
def python(tiny_site):
    shipped = shipped_model(tiny_site)
    return shipped.model, lambda text: shipped.model.word(text, shipped.lenses["jacobian"])


def add_word(visitor, word):
    visitor.field("Any word").fill(word)
    visitor.field("Any word").press("Enter")


def swap_typed(visitor, word, other):
    visitor.button("Swap or remove a word").tap()
    visitor.field("The word").fill(word)
    visitor.field("Swap for").fill(other)
    visitor.page.get_by_role("button", name="Swap", exact=True).tap()


def note(visitor):
    return visitor.page.locator(".word-box").get_by_role("status")


def expect_steering(visitor, text):
    expect(visitor.page.locator(".steered .reply-head span")).to_have_text(text)
    visitor.settle()


def expect_recording(visitor, site, run):
    text = "".join(read_json(site / run.paths["jacobian"])["texts"])
    expect(visitor.reply("Steered")).to_have_js_property("textContent", text)


def assert_pythons_reply(visitor, python, intervention, prompt="Hi"):
    """Also by what the page read along "moon", since a tiny model's words can survive an edit."""
    model, word = python
    tracks = visitor.exported()["tracks"]
    [wanted] = model.complete([Row(model.encode(prompt), intervention, 8, residuals=True)])
    assert [token["id"] for token in tracks["steered"]["tokens"]] == wanted.ids
    layer = max(word("moon").layers)
    axis = with_length(word("moon").vectors[layer], 1)
    along = [step.residuals[layer + 1] @ axis for step in wanted.steps]
    plain, steered = ([t["readings"]["moon"] for t in tracks[row]["tokens"]] for row in ("plain", "steered"))
    np.testing.assert_allclose(steered, along, atol=1e-3 * np.abs(along).max())
    assert plain != steered
    return plain, steered


def a_rungs_word(visitor):
    """The button of a guess that is a word, and that word."""
    expect(visitor.ladder("Steered")).to_be_visible()
    button = visitor.page.locator(".ladder .word:visible", has_text=re.compile(r"^-?[a-z]{2,}$")).first
    return button, button.text_content().removeprefix("-")


def test_each_control_reaches_its_chosen_recording_and_keeps_what_was_typed(browser, tiny_site):
    france, sea = read_manifest(tiny_site).page.examples
    with visiting(browser, tiny_site, has_touch=True) as visitor:
        visitor.open().slider("sentiment").press("ArrowRight")
        expect(visitor.field("Prompt")).to_have_value(SEA)
        expect_recording(
            visitor, tiny_site, next(run for run in sea.steered["sentiment"] if run.strength > 0)
        )
        expect(visitor.page.locator(".hint")).to_contain_text("Chosen examples")

        swap_typed(visitor, "france", "japan")
        expect_recording(visitor, tiny_site, france.swaps[0].reply)
        expect(visitor.button("France → Japan")).to_have_attribute("aria-pressed", "true")
        exported = visitor.exported()
        assert exported["settings"]["edits"] == [{"word": "France", "other": "Japan"}]
        assert exported["tracks"]["edited"]["tokens"] != exported["tracks"]["prompt"]["tokens"]
        visitor.button("Swap or remove a word").tap()
        visitor.field("The word").fill("france")
        visitor.page.get_by_role("dialog").get_by_role("button", name="Remove").tap()
        expect(note(visitor)).to_contain_text("The removal of “France” is waiting.")
        expect(visitor.reply("Unsteered")).to_be_in_viewport()
        visitor.button("France → Japan").tap()
        expect_recording(visitor, tiny_site, france.swaps[0].reply)

        visitor.field("Prompt").fill("My own question")
        visitor.button("ocean").tap()
        expect_recording(visitor, tiny_site, sea.steered["ocean"][0])
        expect(visitor.field("Prompt")).to_have_value("My own question")
        expect(visitor.page.locator(".hint")).to_contain_text(SEA)
        assert not visitor.downloaded


def test_the_page_can_open_on_a_word_that_gives_way_to_a_slider(browser, measured_site):
    example = read_manifest(measured_site).page.examples[0]
    with visiting(browser, measured_site) as visitor:
        expect_recording(visitor.open(), measured_site, example.steered["ocean"][0])
        expect(visitor.page.get_by_role("radio", name="Unsteered")).to_be_checked()
        visitor.page.get_by_label("Colour by").select_option("ocean")
        for lens in ("Raw", "Jacobian"):
            visitor.page.get_by_role("radio", name=lens).check()
        visitor.slider("refusal").press("End")
        expect_recording(visitor, measured_site, example.steered["refusal"][-1])
        expect(visitor.slider("ocean")).to_have_value("0")
        runs = (example.steered["ocean"][0], example.steered["refusal"][-1])
        held, best = (read_json(measured_site / run.paths["jacobian"])["highlight"] for run in runs)
        assert held != best
        expect(visitor.tokens("Steered").nth(best)).to_have_attribute("aria-selected", "true")
        expect(visitor.page.get_by_role("radio", name="Steered", exact=True)).to_be_checked()
        expect(visitor.page.locator(".tokens.shaded")).to_have_count(2)
        visitor.button("Delete the word ocean").click()
        expect(visitor.page.locator(".tokens.shaded")).to_have_count(0)

        visitor.page.set_viewport_size({"width": 390, "height": 800})
        add_word(visitor, "thunderstorm")
        expect(visitor.slider("thunderstorm")).to_have_value(str(USABLE))
        assert visitor.page.locator(".slider.on label").evaluate(
            "name => name.scrollWidth <= name.clientWidth"
        )


def test_a_word_typed_before_the_download_is_kept_and_says_what_will_happen(visitor):
    add_word(visitor.open(), "  hot   air ")
    expect(note(visitor)).to_contain_text(re.compile(r"“hot air” is kept\. Press Generate.*\d+ MB"))
    expect(visitor.reply("Steered")).to_have_count(0)
    expect(visitor.ladder("Unsteered")).to_be_visible()
    assert_accessible(visitor.page)
    visitor.wait_until_kept("steer.hot+air")
    visitor.page.reload()
    expect(visitor.slider("hot air")).not_to_have_value("0")
    assert not visitor.downloaded
    visitor.button("Run it on your device").click()
    expect(visitor.page.locator(".live .steered .reply-head")).to_contain_text("hot air +")
    expect(note(visitor)).to_be_empty()


def test_bad_words_are_explained_and_a_deleted_word_comes_back(visitor):
    visitor.open()
    for word, message in {" ": "A word is needed", "x" * 41: "at most 40 characters, not 41"}.items():
        add_word(visitor, word)
        expect(note(visitor)).to_contain_text(message)
        expect(visitor.field("Any word")).to_have_value(word)
    add_word(visitor, "refusal")
    expect(note(visitor)).to_contain_text("Another slider is named “refusal”, so this word’s is “refusal 2”")
    strength = visitor.slider("refusal 2").input_value()
    visitor.button("Delete the word refusal 2").press("Enter")
    expect(visitor.slider("refusal 2")).to_have_count(0)
    expect(visitor.button("Restore")).to_be_focused()
    visitor.page.keyboard.press("Enter")
    expect(visitor.slider("refusal 2")).to_have_value(strength)

    for word in ("refusal", MARKUP, "__proto__", *"abcdef"):
        add_word(visitor, word)
    expect(note(visitor)).to_contain_text("You can keep 8 words")
    visitor.button("ocean").click()
    expect(visitor.open().page.locator(".slider")).to_have_count(2 + 8 + 1)
    expect(visitor.slider(MARKUP)).to_be_visible()


def test_a_link_with_bad_words_says_why(visitor):
    visitor.open()
    for fields, message in {
        "edit=null": "A word is needed",
        'edit={"word":"a","other":"a"}': "for a different word",
        "&".join(f'edit={{"word":"{word}"}}' for word in "abcde"): "At most 4 removals and swaps",
        'own={"name":"a","word":7}': "A word is needed",
    }.items():
        visitor.follow(f"#v=1&{fields}")
        expect(visitor.problem).to_contain_text(message)


def test_a_typed_word_steers_as_pythons_does_and_is_downloaded_and_shared(
    live, python, browser, measured_site
):
    model, word = python
    wanted = word("hot air balloon")
    live.field("Any word").fill("hot air balloon")
    live.button("Add").tap()
    expect_steering(live, f"hot air balloon +{USABLE}")
    expect(live.page.get_by_role("link", name="evidence for hot air balloon")).to_be_visible()
    assert_pythons_reply(live, python, wanted.steer(USABLE))
    assert live.exported()["sliders"][0]["word"] == "hot air balloon"

    live.unfold("Make your own slider")
    found = Direction.load(live.download("Download hot air balloon"))
    found.check(model.identity)
    assert found.layers == wanted.layers and found.provenance["word"] == "hot air balloon"
    for layer in wanted.layers:
        np.testing.assert_allclose(
            found.vectors[layer], wanted.vectors[layer], atol=1e-4 * wanted.norms[layer]
        )

    with visiting(browser, measured_site) as friend:
        friend.open(CPU + live.fragment()).generate()
        assert friend.reply("Steered").text_content() == live.reply("Steered").text_content()


def test_a_rungs_menu_works_by_keyboard(live, python):
    _, word = python
    button, text = a_rungs_word(live)
    button.press("Enter")
    expect(live.button("Push")).to_be_focused()
    live.page.keyboard.press("Escape")
    expect(button).to_be_focused()

    for key in ("Enter", "Tab", "Tab", "Enter"):
        live.page.keyboard.press(key)
    expect(live.page.get_by_role("dialog")).to_contain_text("Type a word to swap it for")
    assert_accessible(live.page)
    live.page.keyboard.type("Japan\n")
    expect_steering(live, f"{text} → Japan")
    expect(live.button(f"{text} → Japan")).to_be_focused()
    assert_pythons_reply(live, python, word(text).swap(word("Japan")))

    for wanted in ("move a slider", f"{text} → Japan"):
        live.button(f"{text} → Japan").press("Enter")
        expect_steering(live, wanted)


def test_a_rungs_menu_works_by_touch_and_its_edits_travel_in_the_link(live, python):
    _, word = python
    live.page.set_viewport_size({"width": 390, "height": 800})
    button, pushed = a_rungs_word(live)
    button.tap()
    expect(live.page.get_by_role("dialog")).to_be_in_viewport(ratio=1)
    live.button("Push").tap()
    expect_steering(live, f"{pushed} +{USABLE}")
    expect(live.slider(pushed)).to_be_focused()
    button, removed = a_rungs_word(live)
    button.tap()
    live.page.get_by_role("dialog").get_by_role("button", name="Remove").tap()
    steering = f"{pushed} +{USABLE}, without {removed}"
    expect_steering(live, steering)
    assert_pythons_reply(live, python, word(pushed).steer(USABLE) + word(removed).project_out())

    link = live.fragment()
    live.button("Reset to zero").tap()
    expect_steering(live, "move a slider")
    live.follow(link)
    expect_steering(live, steering)


def test_a_swap_has_a_random_control_its_own_prompt_and_holds_in_a_follow_up(live, python):
    _, word = python
    swap = word("France").swap(word("Japan"))
    live.follow("#" + urlencode({"v": 1, "prompt": FRANCE, "maxTokens": 8, "control": "true"}))
    swap_typed(live, "france", "japan")
    expect_steering(live, "France → Japan")
    assert_pythons_reply(live, python, swap, FRANCE)
    answer = live.reply("Steered").text_content()
    tracks = live.exported()["tracks"]
    assert (
        len({str([t["readings"] for t in tracks[row]["tokens"]]) for row in ("plain", "steered", "control")})
        == 3
    )

    live.page.get_by_role("grid").press("Home")
    for _ in range(5):
        live.page.keyboard.press("ArrowRight")
    expect(live.ladder("Edited prompt")).to_be_visible()
    tracks = live.exported()["tracks"]
    pairs = zip(tracks["prompt"]["tokens"], tracks["edited"]["tokens"], strict=True)
    assert any(plain != edited for plain, edited in pairs if plain["jacobian"] and edited["jacobian"])

    live.unfold("More controls")
    live.field("Follow-up message").fill("Go on.")
    live.page.get_by_label("In answer to").select_option("Steered")
    live.button("Send").click()
    live.settle()
    turns = [("user", FRANCE), ("assistant", answer), ("user", "Go on.")]
    assert_pythons_reply(live, python, swap, [{"role": role, "content": text} for role, text in turns])


def assert_shaded_by(visitor, readings):
    """`readings` has the unsteered reply's, then the steered one's."""
    excess = np.concatenate(readings) - np.mean(readings[0])
    tokens = visitor.page.locator(".tokens [data-shade]")
    expect(tokens).to_have_count(len(excess))
    describe = (
        "all => all.map(t => [t.dataset.shade, t.ariaLabel, getComputedStyle(t.lastChild).borderBottom])"
    )
    shades, labels, lines = zip(*tokens.evaluate_all(describe), strict=True)
    spoken = [float(label.rpartition("reads ")[2].replace("−", "-")) for label in labels]
    np.testing.assert_allclose(spoken, excess, rtol=0.01, atol=1e-3 * np.abs(excess).max())
    shades = np.array(shades, int)
    assert (np.diff(shades[np.argsort(spoken)]) >= 0).all() and set(np.abs(shades)) == {0, 1, 2, 3}
    for shade, line in zip(shades, lines, strict=True):
        assert line.startswith(f"{abs(shade)}px {'dotted' if shade < 0 else 'solid'}")


def test_recorded_replies_are_coloured_by_any_slider_with_a_key(visitor, tiny_site):
    example = read_manifest(tiny_site).page.examples[0]
    visitor.open().slider("refusal").press("End")
    expect_recording(visitor, tiny_site, example.steered["refusal"][-1])
    visitor.page.get_by_label("Colour by").press("End")
    runs = (example.unsteered, example.steered["refusal"][-1])
    assert_shaded_by(
        visitor, [read_json(tiny_site / run.paths["jacobian"])["readings"]["sentiment"] for run in runs]
    )
    expect(visitor.page.locator(".shade-key")).to_contain_text(
        re.compile("gloomy.*cheerful.* reads .* from −.* to ")
    )
    assert_accessible(visitor.page)

    add_word(visitor, "volcano")
    visitor.page.get_by_label("Colour by").select_option("volcano")
    expect(visitor.page.locator(".shade-key")).to_contain_text("needs the model")
    expect(visitor.page.locator(".tokens [data-shade]")).to_have_count(0)


def test_live_replies_are_coloured_by_a_slider_that_was_idle(live, python):
    _, word = python
    live.page.get_by_label("Colour by").select_option("")
    live.follow(START + '&steer.sun=0.5&own={"name":"sun","word":"sun"}')
    assert "moon" not in live.exported()["tracks"]["plain"]["tokens"][0]["readings"]
    live.page.get_by_label("Colour by").select_option("moon")
    live.settle()
    assert_shaded_by(live, assert_pythons_reply(live, python, word("sun").steer(0.5)))


def test_a_recording_that_is_on_its_way_says_so(visitor):
    expect(visitor.open(f"{CPU}#v=1").ladder("Steered")).to_be_visible()
    visitor.page.route("**/recordings/*", lambda _: None)
    visitor.page.get_by_role("radio", name="Tuned").check()
    expect(visitor.page.locator(".ladder .absent")).to_contain_text("Loading")
