"""For every visitor: axe-core, keyboards, screen readers, small screens and reduced motion."""

import pytest
from playwright.sync_api import expect

from tests.support.access import assert_accessible
from tests.support.visitor import CPU, visiting

DRAWERS = ("Make your own slider", "More controls", "Share")

COUNT_ANNOUNCEMENTS = """() => {
  globalThis.announced = [];
  new MutationObserver((changes) => {
    const element = ({ target }) => target.closest ? target : target.parentElement;
    const regions = "[role=status], [role=alert], [aria-live]";
    announced.push(...changes.flatMap((change) => element(change)?.closest(regions)?.outerHTML ?? []));
  }).observe(document.body, { subtree: true, childList: true, characterData: true });
}"""


@pytest.fixture(scope="module")
def live(browser, dressed_site):
    with visiting(browser, dressed_site, reduced_motion="reduce") as visitor:
        visitor.open(f"{CPU}#v=1&prompt={'long' * 30}&maxTokens=24&control=true&steer.refusal=0.6").generate()
        yield visitor


@pytest.mark.parametrize("query", ["", "?embed"])
def test_the_first_view_has_no_violation_and_no_overflow(visitor, query):
    expect(visitor.open(query).ladder("Steered")).to_be_visible()
    assert_accessible(visitor.page)


def test_nor_have_the_unfolded_ladder_and_a_grid_that_follows_a_word(scripted):
    scripted.button("Layers 0–2").click()
    scripted.page.get_by_role("radio", name="sea").check()
    scripted.field("Show every layer").last.check()
    assert_accessible(scripted.page)


def test_nor_has_a_live_run_with_each_panel_open_and_a_pale_accent(live):
    live.page.get_by_text("Ask a narrator").click()
    for title in DRAWERS:
        live.unfold(title)
        assert_accessible(live.page)
    live.button("short tour").click()
    assert_accessible(live.page)
    live.page.keyboard.press("Escape")


def test_the_tab_key_reaches_every_control(live):
    live.unfold("More controls")
    # Within the ladder, the arrow keys move.
    controls = (
        "a[href], button:not(.ladder [tabindex='-1']), input:not([type=radio]:not(:checked)), select, "
        "textarea, summary, [role=listbox], [role=grid]"
    )
    live.page.evaluate(
        """controls => {
          const all = [...document.querySelectorAll(controls)];
          globalThis.unreached = new Set(all.filter((control) => control.checkVisibility()));
          addEventListener("focusin", ({ target }) => unreached.delete(target));
          document.activeElement.blur();
        }""",
        controls,
    )
    count = live.page.evaluate("unreached.size")
    live.button("short tour").focus()
    for _ in range(count + 5):
        live.page.keyboard.press("Tab")
    assert count > 40 and live.page.evaluate("[...unreached].map(control => control.outerHTML)") == []


def test_a_streaming_reply_is_not_announced_and_the_ladder_is_a_table(live):
    live.page.evaluate(COUNT_ANNOUNCEMENTS)
    before = live.reply("Steered").text_content()
    live.slider("refusal").fill("0.45")
    expect(live.reply("Steered")).not_to_have_js_property("textContent", before)
    live.settle()
    assert live.page.evaluate("announced") == []
    expect(live.ladder("Steered").get_by_role("rowheader").first).to_have_text("output")
    expect(live.ladder("Steered").get_by_role("columnheader")).to_contain_text(
        ["Unsteered", "Layer", "Steered"]
    )


def test_reduced_motion_is_honoured(live):
    moving = "[...document.querySelectorAll('*')].some(e => getComputedStyle(e).transitionDuration !== '0s')"
    assert not live.page.evaluate(moving)
    live.page.emulate_media(reduced_motion="no-preference")
    assert live.page.evaluate(moving)
