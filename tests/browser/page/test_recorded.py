"""Before any download."""

import re

import numpy as np
from playwright.sync_api import expect

from bench.first_view import compressed_size
from tests.support.parity import read_manifest
from tests.support.visitor import read_json, visiting


def read_recording(site, run):
    return read_json(site / run.paths["jacobian"])


def text_of(site, run):
    return "".join(read_recording(site, run)["texts"])


def expect_reply(visitor, title, text):
    expect(visitor.reply(title)).to_have_js_property("textContent", text)


def test_the_first_view_is_small_real_and_from_one_origin(visitor, tiny_site):
    requested = []
    visitor.page.on("request", lambda request: requested.append(request.url))
    visitor.open("")
    expect(visitor.ladder("Steered")).to_be_visible()
    expect(visitor.page.get_by_text("Recorded", exact=True)).to_have_count(2)
    expect(visitor.button("Generate")).to_have_accessible_description(re.compile(r"Downloads \d+ MB once"))
    visitor.page.wait_for_load_state("networkidle")

    assert all(url.startswith(visitor.host.url) for url in requested) and not visitor.downloaded
    files = [tiny_site / (path or "index.html") for path in visitor.host.requests]
    rest = sum(compressed_size(file) for file in files if file.suffix != ".json")
    # By bench.first_view, the default site opens on 88 KB of recordings, and reads a 14.3 KB manifest twice.
    assert sum(file.suffix == ".json" for file in files) == 4 and rest + 88_000 + 2 * 14_300 <= 250_000


def test_sliders_and_examples_show_their_recordings(visitor, tiny_site):
    first, second = read_manifest(tiny_site).page.examples
    visitor.open()
    expect_reply(visitor, "Unsteered", text_of(tiny_site, first.unsteered))
    visitor.slider("sentiment").press("Home")
    for run in first.steered["sentiment"][:3]:
        expect_reply(visitor, "Steered", text_of(tiny_site, run))
        expect(visitor.slider("sentiment")).to_have_value(str(run.strength))
        visitor.slider("sentiment").press("ArrowRight")
    expect_reply(visitor, "Steered", text_of(tiny_site, first.unsteered))
    expect(visitor.slider("refusal")).to_have_value("0")

    track = visitor.slider("refusal").bounding_box()
    visitor.slider("refusal").click(position={"x": track["width"] - 14, "y": 14})
    visitor.button(second.prompt).click()
    expect_reply(visitor, "Steered", text_of(tiny_site, second.steered["refusal"][-1]))
    expect(visitor.field("Prompt")).to_have_value(second.prompt)
    assert not visitor.downloaded


def test_a_links_hidden_settings_are_shown_and_can_be_undone(visitor, tiny_site):
    link = "#v=1&system=Say+Lyon.&temperature=0.5&steer.refusal=0.31&layer.refusal=0&steer.sentiment=0.1"
    context = visitor.open(f"?embed{link}").page.locator(".turns")
    expect(context).to_contain_text(re.compile("System Say Lyon.*Temperature 0.5.*“refusal” at layer 1"))
    visitor.button("Use the usual settings").click()
    expect(context).to_have_count(0)

    example = read_manifest(tiny_site).page.examples[1]
    visitor.open(link).button(example.prompt).click()
    expect(context).to_have_text(re.compile(r"System Say Lyon\.\s*Use the usual"))
    visitor.open(link.replace("system=", "other=")).button(example.prompt).click()
    expect_reply(visitor, "Unsteered", text_of(tiny_site, example.unsteered))


def test_a_follow_up_waits_for_a_live_reply(visitor):
    visitor.open().unfold("More controls")
    expect(visitor.page.get_by_text("Press Generate first")).to_be_visible()
    expect(visitor.field("Follow-up message")).to_have_count(0)


def test_the_ladder_shows_the_recorded_values_of_the_selected_token(browser, tiny_site):
    example = read_manifest(tiny_site).page.examples[0]
    plain, steered = (
        read_recording(tiny_site, run) for run in (example.unsteered, example.steered["refusal"][-1])
    )
    values = np.reshape(steered["lens"]["values"], (len(steered["ids"]), 4, -1))[:, ::-1, 0] * [100, 1, 1, 1]
    parting = next(at for at, token in enumerate(steered["ids"]) if token != plain["ids"][at])

    with visiting(browser, tiny_site, has_touch=True) as visitor:
        visitor.open().slider("refusal").press("End")
        expect_reply(visitor, "Steered", "".join(steered["texts"]))
        expect(visitor.tokens("Steered").nth(parting)).to_have_accessible_name(re.compile("replies part"))
        visitor.field("Show every layer").first.check()
        visitor.tokens("Steered").nth(1).tap()
        expect(visitor.tokens("Unsteered").nth(1)).to_have_attribute("aria-selected", "true")
        visitor.reply("Steered").press("Home")
        for wanted in values[:8]:
            output, *scores = visitor.page.locator("td.steered .rung small").all_inner_texts()
            assert [float(score) for score in scores] == wanted[1:].tolist()
            assert abs(float(output.strip("<%")) - wanted[0]) <= 1
            visitor.reply("Steered").press("ArrowRight")


def test_layers_fade_by_the_reliability_of_the_chosen_lens(dressed):
    dressed.open().field("Show every layer").first.check()
    faded = dressed.ladder("Steered").get_by_role("rowheader", name="unreliable")
    expect(faded).to_have_count(2)
    dressed.page.get_by_role("radio", name="Tuned lens").check()
    expect(faded).to_have_count(1)
    assert not dressed.downloaded


def test_tracks_show_verdicts_and_zones_alone_and_together(dressed):
    page = dressed.open().page
    expect(page.locator(".slider-ends")).to_contain_text(["failed its test", "unproven"])
    expect(page.get_by_role("link", name="evidence for refusal")).to_have_attribute(
        "href", re.compile("^evid")
    )
    warning = page.locator(".slider-key").get_by_role("status")
    expect(warning).to_be_empty()
    dressed.slider("refusal").press("End")
    expect(warning).to_contain_text("incoherence zone")

    dressed.follow("#v=1&prompt=Hi&steer.refusal=0.3")
    expect(warning).to_be_empty()
    zone = page.locator(".rail .incoherent").last
    expect(zone).to_have_attribute("style", re.compile(r"left: 83\.3"))
    page.get_by_role("slider").last.fill("0.15")
    # Three quarters of the room is taken, so this track's zone now starts at 0.1 of its -0.6 to 0.6.
    expect(zone).to_have_attribute("style", re.compile(r"left: 58\.3"))
    expect(warning).to_contain_text("Together")


def test_the_tour_can_be_followed_or_skipped(visitor):
    tour = visitor.open().page.get_by_role("dialog")
    expect(tour).to_have_count(0)
    visitor.button("short tour").press("Enter")
    for part in ("replies", "sliders", "inside", "ask"):
        expect(visitor.page.locator(f".{part}.toured")).to_be_in_viewport()
        visitor.page.keyboard.press("Enter")
    expect(tour).to_have_count(0)
    expect(visitor.button("short tour")).to_be_focused()
    visitor.button("short tour").click()
    visitor.button("Skip").click()
    expect(visitor.page.locator(".toured")).to_have_count(0)
