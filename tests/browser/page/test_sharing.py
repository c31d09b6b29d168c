import re
import shutil
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from bench.screenshot import take_screenshot
from tests.support.parity import read_manifest
from tests.support.visitor import CPU, read_json, visiting

ROOT = Path(__file__).parents[3]
GOLDEN_LINK = (ROOT / "fixtures/page/link-v1.txt").read_text().strip()


def test_a_version_1_link_opens_in_full_and_starts_no_download(visitor):
    visitor.open(CPU + GOLDEN_LINK)
    expect(visitor.page.get_by_text("There is no recording of this")).to_be_visible()
    assert visitor.fragment() == GOLDEN_LINK and not visitor.downloaded
    visitor.generate()
    assert visitor.exported()["settings"] == {
        "prompt": "And 单发 & more?",
        "system": "Be brief.",
        "history": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello!"}],
        "raw": False,
        "temperature": 0.7,
        "seed": 42,
        "maxTokens": 8,
        "fast": True,
        "control": True,
        "strengths": {"refusal": -0.25, "cheer 🦩": 0.5},
        "layers": {"refusal": 1},
        "edits": [],
    }


def test_a_copied_link_shows_the_same_recording(visitor):
    visitor.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visitor.open().slider("sentiment").press("Home")
    expect(visitor.page.locator(".steered .reply-head")).to_contain_text("sentiment")
    reply = visitor.reply("Steered").text_content()
    visitor.unfold("Share")
    visitor.button("Copy link").click()
    expect(visitor.page.get_by_text("Copied.")).to_be_visible()
    visitor.open(visitor.page.evaluate("navigator.clipboard.readText()").removeprefix(visitor.host.url))
    assert visitor.reply("Steered").text_content() == reply


def test_a_bad_link_says_why_and_leaves_the_page_working(visitor):
    visitor.open()
    for fragment, message in {
        "#v=2&prompt=Hi": "only links of version 1",
        "#v=1&temperature=hot": "“temperature” must be a number from 0 to 2",
        "#v=1&history=[1]": "not a list of turns",
        "#v=1&layer.refusal=99": "not a layer",
        GOLDEN_LINK[:-9]: "cut short",
        "#v=1&prompt=" + "x" * 1_000_000: "over 1000000 characters",
        "#v=1&steer.gone=1": "no slider “gone”",
    }.items():
        visitor.follow(fragment)
        expect(visitor.problem).to_contain_text(message)
        expect(visitor.ladder("Unsteered")).to_be_visible()


def test_a_notice_goes_when_it_is_dismissed_or_the_visitor_moves_on(visitor):
    for go_on in (visitor.button("Dismiss").click, lambda: visitor.slider("sentiment").press("Home")):
        visitor.open(f"{CPU}#v=1&maxTokens=3").generate()
        visitor.follow("#v=1&maxTokens=4&steer.gone=1")
        expect(visitor.problem).to_contain_text("no slider “gone”")
        go_on()
        expect(visitor.problem).to_be_empty()


def test_a_reload_keeps_the_settings_and_no_prompt_enters_the_address(visitor):
    visitor.open().slider("sentiment").press("Home")
    strength = visitor.slider("sentiment").input_value()
    visitor.enter("System message", "A secret")
    visitor.page.wait_for_timeout(1000)
    assert visitor.page.url == visitor.host.url + CPU
    visitor.wait_until_kept("secret")
    visitor.page.reload()
    expect(visitor.slider("sentiment")).to_have_value(strength)
    expect(visitor.page.locator(".turns")).to_contain_text("A secret")
    assert not visitor.downloaded


def test_back_returns_to_the_settings_as_they_were_left(visitor):
    visitor.open()
    for prompt in ("First", "Second"):
        visitor.page.evaluate("fragment => { location.hash = fragment }", f"#v=1&prompt={prompt}")
        visitor.enter("System message", f"Before {prompt}")
        visitor.wait_until_kept(f"Before+{prompt}")
    visitor.page.go_back()
    expect(visitor.page.locator(".turns")).to_contain_text("Before First")


def test_the_run_exports_as_json_and_the_ladder_as_an_image(visitor, tiny_site):
    recording = read_json(tiny_site / read_manifest(tiny_site).page.examples[0].unsteered.paths["jacobian"])
    exported = visitor.open().exported()
    tokens = exported["tracks"]["plain"]["tokens"]
    assert (exported["format"], exported["version"], exported["recorded"]) == ("run", 1, True)
    assert [token["id"] for token in tokens] == recording["ids"] and exported["tracks"]["prompt"]["tokens"]
    # Below the output, the Jacobian lens has scores and no probabilities.
    readings = [token["jacobian"] for token in tokens]
    assert all(r["probs"][:-1] == [None] * 3 and r["scores"][-1] is None for r in readings)
    values = [value for r in readings for level in r["scores"][:-1] + r["probs"][-1:] for value in level]
    assert values == recording["lens"]["values"]
    with Image.open(visitor.download("Save the ladder as an image")) as picture:
        colours = {colour for _, colour in picture.convert("RGB").getcolors(10**6)}
        assert picture.format == "PNG" and (0x28, 0x53, 0x9A) in colours
        # The accent, darkened as on the page.
        assert any(red > 150 and green < 60 and blue < 30 for red, green, blue in colours)


def test_embedded_it_fits_a_blog_post(visitor):
    visitor.page.goto(visitor.host.blank_url)
    visitor.page.set_content('<iframe src="./?embed" width="640" height="960"></iframe>')
    frame = visitor.page.frame_locator("iframe")
    expect(frame.get_by_role("table", name="Ladder", exact=True)).to_be_visible()
    expect(frame.locator(".chapter, .drawer-tab")).to_have_count(0)
    expect(frame.get_by_role("link", name="Open in")).to_have_attribute("href", re.compile("/demo/#v=1"))
    assert frame.locator("html").evaluate("page => page.scrollWidth") <= 640
    # Under the sliders and the replies there is room for fifteen rungs, which is about all that are reliable.
    rung = frame.locator(".ladder tbody tr").first.evaluate("rung => rung.getBoundingClientRect().toJSON()")
    assert rung["top"] + 15 * rung["height"] < 960


@pytest.fixture
def site_with_example(tiny_site, tmp_path):
    site = shutil.copytree(tiny_site, tmp_path / "site")
    shutil.copytree(ROOT / "examples/embed", site / "embed")
    return site


def test_the_module_example_runs(browser, site_with_example):
    with visiting(browser, site_with_example) as visitor:
        visitor.plant("delete WorkerNavigator.prototype.gpu")
        visitor.page.goto(visitor.host.url + "embed/index.html")
        visitor.button("Run").click()
        expect(visitor.page.locator("#steered")).not_to_be_empty()
        expect(visitor.page.get_by_role("listitem")).to_have_count(4)


def test_one_command_takes_the_screenshot(browser, tiny_site, tmp_path):
    take_screenshot(browser, tiny_site, tmp_path / "shot.png")
    with Image.open(tmp_path / "shot.png") as picture:
        assert picture.width > 1500 and len(picture.getcolors(10**6)) > 500
