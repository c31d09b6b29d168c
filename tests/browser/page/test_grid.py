"""The grid of layers by tokens, on a recording whose guesses are known."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.visitor import CPU


@pytest.fixture
def grid(scripted):
    scripted.page.locator(".grid").scroll_into_view_if_needed()
    scripted.page.get_by_role("radio", name="Unsteered").tap()
    found = scripted.page.get_by_role("grid", name="Unsteered grid")
    expect(found.get_by_role("columnheader").nth(1)).to_have_text("Tea")
    return found


def cell(grid, column, level):
    return grid.locator(f"td[data-column='{column}'][data-level='{level}']")


def test_each_cell_has_a_word_and_the_template_and_unreliable_layers_are_folded(scripted, grid):
    expect(grid.locator("td[data-column='3']")).to_have_text(["good", "GOOD", "good", *["tasty"] * 3, "lot"])
    scripted.page.get_by_label("Show the chat template’s 3 tokens").tap()
    expect(grid.get_by_role("columnheader")).to_contain_text(["[marker]", "user", "Tea", "?", "[end]", "A"])
    scripted.field("Show every layer").last.tap()
    expect(grid.get_by_role("rowheader")).to_have_text(["output", *"87654321", "input"])


def test_a_cell_names_its_token_and_all_views_agree(scripted, grid):
    """The reply has "leaves" (5%) where the top guess was ":" (74%)."""
    page = scripted.page
    cell(grid, 4, 9).tap()
    expect(cell(grid, 4, 9)).to_have_accessible_name(":, 74%")
    expect(page.locator(".readout p")).to_have_text("At the output, writing “leaves”")
    expect(page.locator(".readout button")).to_contain_text([": 74%", "leaves 5%"])
    expect(scripted.tokens("Unsteered").nth(2)).to_have_attribute("aria-selected", "true")
    expect(page.locator(".surprise.plain")).to_contain_text("“leaves” (5%), not its top guess “:”")
    page.get_by_role("slider", name="“leaves”").press("End")
    expect(page.locator(".curve-key .plain").first).to_have_text("Unsteered 5%")


def test_values_are_read_by_mouse_and_keyboard_to_the_end_of_a_long_reply(scripted, grid):
    readout = scripted.page.locator(".readout")
    cell(grid, 3, 5).hover()
    expect(readout).to_contain_text(re.compile("At layer 5, writing “good”.*tasty score 8.0"))
    scripted.page.mouse.move(0, 0)
    for key in ("End", "ArrowDown", "ArrowDown"):
        grid.press(key)
    expect(readout).to_contain_text(re.compile(r"At layer 7, writing “\[end\]”.*stop score 10.0"))
    expect(cell(grid, 41, 7)).to_be_in_viewport()
    expect(grid).to_have_attribute("aria-activedescendant", cell(grid, 41, 7).get_attribute("id"))
    expect(cell(grid, 0, 7)).to_have_count(0)
    grid.press("Enter")
    expect(scripted.page.get_by_role("dialog")).to_contain_text("stop")


def test_it_follows_a_pinned_token(scripted, grid):
    leads = grid.locator("td.leads[data-column='3']")
    expect(leads).to_have_text(["good", "GOOD", "good"])
    scripted.page.get_by_role("radio", name="sea").tap()
    expect(scripted.button("Unpin sea")).to_be_visible()
    expect(leads).to_have_count(0)
    scripted.page.get_by_role("radio", name="Unsteered").press("ArrowRight")
    expect(scripted.page.locator(".grid td.leads")).to_have_text(["sea"] * 3)

    scripted.page.locator(".readout").get_by_role("button", name="cup").tap()
    scripted.page.get_by_role("dialog").get_by_role("button", name="Pin").tap()
    expect(scripted.page.get_by_role("radio", name="cup")).to_be_checked()
    expect(scripted.page.locator(".grid td[data-column='3'][data-rank='4']")).to_have_count(7)


def test_a_live_prompt_has_its_template_folded_too(visitor):
    visitor.open(CPU + "#v=1&maxTokens=2&system=user&prompt=a+海").generate()
    visitor.page.locator(".grid").scroll_into_view_if_needed()
    visitor.page.get_by_role("grid").press("Home")
    given = visitor.page.locator(".grid th.given")
    assert re.fullmatch("usera␣?[…海]+", "".join(given.all_inner_texts()).replace("-", ""))
    visitor.page.get_by_label("Show the chat template").check()
    visitor.page.get_by_role("grid").press("Home")
    expect(given.first).to_have_text("[marker]")
