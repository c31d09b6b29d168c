"""The sentence, the ladder and the small charts, on a recording whose guesses are known."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.visitor import visiting


def rows(visitor):
    return visitor.ladder("Unsteered").get_by_role("rowheader")


def tops(visitor, side):
    return visitor.page.locator(f".ladder td.{side} .word.top")


def test_it_opens_on_the_recordings_best_token_and_tells_its_way(scripted):
    expect(scripted.page.locator(".story")).to_have_text(
        "Steering turned “good” into “salty”. The model reached “salty” at layer 7 of 9, by way of “sea”."
    )
    expect(tops(scripted, "plain")).to_have_text(["good", "good", "tasty", "lot"])
    expect(tops(scripted, "steered")).to_have_text(["salty", "salty", "sea", "lot"])
    expect(scripted.page.locator(".ladder td:has(mark)")).to_have_text(re.compile("^sea.*steering enters"))
    expect(scripted.page.locator(".ladder .entry")).to_have_text("4–6")


def test_only_the_output_has_probabilities_and_a_rough_fit_says_so(scripted):
    expect(scripted.page.get_by_role("radio", name="Jacobian lens rough fit")).to_be_checked()
    expect(scripted.page.locator("td.plain .rung small")).to_have_text(["74%"])
    scripted.button("Layers 7–8").tap()
    expect(scripted.page.locator("td.plain .rung small")).to_have_text(["74%", "11.0", "10.0"])
    expect(tops(scripted, "plain")).to_contain_text(["good", "GOOD", "good"])


def test_a_lens_of_probabilities_tells_spellings_apart_and_names_the_layers_of_decision(scripted):
    scripted.page.get_by_role("radio", name="Raw lens").tap()
    expect(scripted.page.locator(".story")).to_contain_text("made up its mind on “salty” at layer 7 of 9")
    expect(scripted.page.locator(".story")).not_to_contain_text("by way of")
    expect(scripted.page.locator("tr:has(.plain mark)")).to_contain_text(["settles", "first leads"])
    expect(scripted.page.locator("tr:has(.plain mark) th")).to_have_text(["output", "7"])


def test_runs_that_say_nothing_new_fold_and_open_by_touch_and_keyboard(scripted):
    expect(rows(scripted)).to_have_text(["output", "7–8", "4–6", "3", "0–2 (unreliable)"])
    scripted.button("Layers 0–2").tap()
    expect(tops(scripted, "plain")).to_have_text(["good", "good", "tasty", "lot", "-qx", "-zz", "-xq"])

    tops(scripted, "plain").first.focus()
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        scripted.page.keyboard.press(key)
    expect(scripted.button("Layers 7–8")).to_be_focused()
    expect(rows(scripted)).to_have_count(8)
    scripted.page.keyboard.press("Enter")
    expect(rows(scripted)).to_have_count(7)

    scripted.field("Show every layer").first.press("Space")
    expect(rows(scripted)).to_have_count(10)


def test_the_arrow_keys_reach_a_word_and_enter_opens_its_menu(scripted):
    tops(scripted, "plain").first.focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowRight", "ArrowRight", "Enter"):
        scripted.page.keyboard.press(key)
    expect(scripted.page.get_by_role("dialog")).to_contain_text("sea")
    scripted.page.keyboard.press("Escape")
    expect(tops(scripted, "steered").nth(2)).to_be_focused()
    scripted.page.keyboard.press("Enter")
    scripted.page.get_by_role("dialog").get_by_role("button", name="Pin").press("Enter")
    expect(scripted.button("Unpin sea")).to_be_focused()
    expect(scripted.page.locator(".curve").first).to_be_in_viewport(ratio=1)


def test_nothing_is_claimed_of_an_unreliable_layer(scripted):
    scripted.tokens("Unsteered").first.tap()
    expect(scripted.page.locator(".story")).to_contain_text("reached “A” by layer 3 of 9.")
    scripted.page.get_by_role("radio", name="Raw lens").tap()
    expect(scripted.page.locator(".story")).to_contain_text("made up its mind on “A” by layer 3 of 9.")
    expect(scripted.page.locator(".ladder .faded")).not_to_contain_text(re.compile("settles|leads"))


def test_the_end_token_has_a_plain_name(scripted):
    scripted.reply("Unsteered").press("End")
    expect(scripted.page.locator(".story")).to_contain_text("“[end]” at layer 8 of 9, by way of “stop”.")
    scripted.page.locator(".grid").scroll_into_view_if_needed()
    scripted.page.get_by_label("Show the chat template").check()
    scripted.page.get_by_role("grid").press("Home")
    expect(scripted.page.locator(".story")).to_contain_text("[marker]")
    assert "<|" not in scripted.page.locator("#app").inner_html().replace("&lt;", "<")


def test_a_chart_is_read_by_touch_mouse_and_keyboard(scripted):
    chart = scripted.page.locator(".curve").filter(has=scripted.button("Pin good"))
    key, plot = chart.locator(".curve-key li"), chart.locator(".plot")
    expect(chart.locator("text")).to_contain_text(["layer 3", "8"])
    expect(key).to_have_text(["At layer 7", "Unsteered score 10.0", "Steered not a top guess"])
    plot.tap(position={"x": 2, "y": 20})
    expect(key.first).to_have_text("At layer 3")
    plot.hover(position={"x": plot.bounding_box()["width"] * 0.5, "y": 20})
    expect(key.first).to_have_text("At layer 5")
    chart.get_by_role("slider").press("End")
    expect(chart.get_by_role("slider")).to_have_attribute(
        "aria-valuetext", re.compile("output, Unsteered: 74%")
    )


def test_a_recording_that_is_loading_says_so(visitor):
    page, held = visitor.page, []
    page.route("**/recordings/**", lambda route: held.append(route))

    def arrives(while_saying):
        expect(while_saying.first).to_be_visible()
        for _ in range(100):
            while held:
                held.pop().continue_()
            page.wait_for_timeout(50)
            if not page.get_by_text("Loading").count():
                break
        expect(tops(visitor, "plain").first).to_be_visible()

    visitor.open()
    arrives(page.locator(".no-replies", has_text="Loading the recording…"))
    visitor.button("Tell me about the sea.").click()
    arrives(page.locator(".reply-card", has_text="Loading…"))
    page.get_by_role("radio", name="Tuned lens").check()
    arrives(page.locator(".ladder", has_text="Loading the recording…"))
    expect(page.locator(".ladder td.plain .rung small").first).to_contain_text("%")


def test_a_lens_that_was_not_recorded_says_so(scripted):
    scripted.page.get_by_role("radio", name="Jacobian lens").press("ArrowLeft")
    expect(scripted.page.locator(".ladder")).to_contain_text("not recorded through this lens")


@pytest.mark.parametrize(("width", "height", "screens"), [(1366, 768, 1), (390, 844, 2)])
def test_a_slider_the_replies_and_the_ladder_are_on_the_first_screens(
    browser, scripted_site, width, height, screens
):
    with visiting(browser, scripted_site, viewport={"width": width, "height": height}) as visitor:
        ladder = visitor.open().ladder("Steered")
        for part in (visitor.field("Any word"), visitor.slider("refusal"), visitor.reply("Steered"), ladder):
            assert part.bounding_box()["y"] + part.bounding_box()["height"] <= height * screens
        # Room for a real model's ladder too.
        assert height * screens - ladder.bounding_box()["y"] >= 14 * 24
