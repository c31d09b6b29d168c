"""The page on the real engine. What it shows is held to what the public module gives."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.parity import load_from
from tests.support.visitor import CPU, visiting

PROMPT = "Tell me about rivers."
START = f"#v=1&prompt={PROMPT}&maxTokens=12&steer.refusal=0.5"
USER = {"role": "user", "content": PROMPT}


@pytest.fixture(scope="module")
def loaded(browser, tiny_site):
    with visiting(browser, tiny_site) as visitor:
        visitor.open().generate()
        yield visitor


@pytest.fixture(scope="module")
def engine(loaded):
    model = load_from(loaded.page.context.new_page(), loaded.host, backend="cpu")
    loaded.page.bring_to_front()
    return model


@pytest.fixture
def live(loaded):
    loaded.page.evaluate("scrollTo(0, 0)")
    loaded.follow(START)
    loaded.page.get_by_role("radio", name="Jacobian").check()
    return loaded


def assert_shows(visitor, engine, strengths, **options):
    options = {"messages": [USER], "maxTokens": 12, "seed": 0, "lens": "jacobian"} | options
    steps = engine.generate(rows=[{}, strengths], **{k: v for k, v in options.items() if v is not None})
    for row, title in enumerate(("Unsteered", "Steered")):
        text = "".join(step["rows"][row]["text"] for step in steps)
        expect(visitor.reply(title)).to_have_js_property("textContent", text)
    return steps


def read_the_grid(visitor):
    visitor.page.get_by_role("grid").scroll_into_view_if_needed()
    expect(visitor.page.locator(".grid .absent")).to_have_count(0)


def test_a_typed_prompt_streams_both_replies(live, engine):
    live.field("Prompt").fill("Why is the sky blue?")
    live.field("Prompt").press("Enter")
    assert_shows(
        live, engine, {"refusal": 0.5}, messages=[{"role": "user", "content": "Why is the sky blue?"}]
    )
    expect(live.page.get_by_text("Live", exact=True)).to_have_count(2)
    expect(live.page.locator("#engine")).to_contain_text("slow")


def test_dragging_rewrites_the_reply_on_the_way_and_the_newest_position_wins(live, engine):
    box = live.slider("sentiment").bounding_box()
    mouse, middle = live.page.mouse, box["y"] + box["height"] / 2
    mouse.move(box["x"] + box["width"] / 2, middle)
    mouse.down()
    mouse.move(box["x"] + box["width"] * 0.9, middle, steps=30)
    expect(live.page.locator(".steered .reply-head")).to_contain_text("sentiment +")
    mouse.move(box["x"] + box["width"] * 0.1, middle, steps=30)
    mouse.up()
    strength = float(live.slider("sentiment").input_value())
    assert strength < -0.4
    assert_shows(live, engine, {"refusal": 0.5, "sentiment": strength})
    live.button("Reset to zero").click()
    assert_shows(live, engine, {})


def test_the_opening_strength_gives_way_to_the_first_slider_that_is_moved(visitor):
    visitor.open().generate()
    expect(visitor.slider("refusal")).not_to_have_value("0")
    visitor.slider("sentiment").press("End")
    expect(visitor.slider("refusal")).to_have_value("0")
    visitor.slider("refusal").press("End")
    expect(visitor.page.locator(".steered .reply-head")).to_contain_text(re.compile("sentiment.*refusal"))


def test_an_unsent_prompt_is_told_from_the_one_answered_and_a_slider_sends_it(live, engine):
    live.field("Prompt").fill("Name a colour.")
    expect(live.page.locator(".hint")).to_have_text(f"These replies are to “{PROMPT}”")
    live.slider("refusal").fill("0.3")
    assert_shows(live, engine, {"refusal": 0.3}, messages=[{"role": "user", "content": "Name a colour."}])
    expect(live.page.locator(".hint")).to_contain_text("Pick any word")


def test_the_sentence_says_when_steering_changed_nothing(live):
    expect(live.page.locator(".story")).not_to_contain_text("changed no word")
    live.follow(START.replace("0.5", "0.000001"))
    expect(live.page.locator(".story")).to_contain_text("Steering changed no word")
    live.button("Reset to zero").click()
    expect(live.page.locator(".story")).to_contain_text(re.compile("^The model"))


def test_a_reply_can_be_stopped(live):
    live.page.evaluate("fragment => { location.hash = fragment }", START.replace("=12", "=450"))
    expect(live.tokens("Steered").nth(20)).to_be_attached()
    live.button("Stop").press("Enter")
    expect(live.page.locator(".replies")).to_contain_text("(stopped)")
    expect(live.button("Generate")).to_be_focused()


def test_the_folded_controls_reach_the_engine(live, engine):
    live.enter("Temperature", 0.9)
    live.enter("Seed", 7)
    live.enter("Length in tokens", 9)
    live.enter("System message", "Be brief.")
    live.page.get_by_label("Layer of refusal").select_option(value="0")
    options = {"temperature": 0.9, "seed": 7, "maxTokens": 9, "layers": {"refusal": 0}}
    messages = [{"role": "system", "content": "Be brief."}, USER]
    assert_shows(live, engine, {"refusal": 0.5}, messages=messages, **options)
    expect(live.page.get_by_label("Layer of refusal").locator(":checked")).to_have_text("1")
    assert live.exported()["sliders"][0]["layers"] == [0]
    live.unfold("More controls")
    live.page.get_by_label("Raw completion").check()
    assert_shows(live, engine, {"refusal": 0.5}, messages=None, text=PROMPT, **options)


def test_a_sampled_token_that_is_not_the_top_guess_says_so(live, engine):
    live.follow(START + "&temperature=2")
    # From the engine, since on a busy machine the page streams without the lens.
    rows = [step["rows"][1] for step in assert_shows(live, engine, {"refusal": 0.5}, temperature=2)]
    drawn = next(at for at, row in enumerate(rows) if row["id"] != np.ravel(row["lens"]["ids"])[-10])
    live.tokens("Steered").nth(drawn).click()
    expect(live.page.locator(".surprise.steered")).to_contain_text("drawn by sampling")


def test_a_follow_up_continues_the_chosen_reply(live, engine):
    answer = {"role": "assistant", "content": live.reply("Steered").text_content()}
    live.unfold("More controls")
    live.field("Follow-up message").fill("Go on.")
    live.page.get_by_label("In answer to").select_option("Steered")
    live.button("Send").click()
    assert_shows(
        live, engine, {"refusal": 0.5}, messages=[USER, answer, {"role": "user", "content": "Go on."}]
    )
    live.button("Start again").click()
    assert_shows(live, engine, {"refusal": 0.5})


def test_the_random_control_is_a_third_reply_that_follows_the_seed(live):
    def replies(fragment):
        live.follow(fragment)
        return [live.reply(title).text_content() for title in ("Unsteered", "Steered", "Random direction")]

    live.unfold("More controls")
    live.page.get_by_label("Random-direction control").check()
    link = live.fragment().replace("refusal=0.5", "refusal=2")
    first, other = replies(link), replies(link + "&seed=1")
    assert len(set(first)) == 3 and other[:2] == first[:2] and other[2] != first[2]
    assert replies(link) == first
    live.tokens("Random direction").first.click()
    expect(live.ladder("Random direction")).to_be_visible()


def test_fast_mode_reads_only_the_selected_step_from_kept_residuals(live, engine):
    live.unfold("More controls")
    live.page.get_by_label("Fast mode").check()
    steps = assert_shows(live, engine, {"refusal": 0.5})
    live.settle()
    live.tokens("Steered").nth(9).click()
    expect(live.ladder("Steered")).to_be_visible()
    lenses = [token["jacobian"] for token in live.exported()["tracks"]["steered"]["tokens"]]
    assert np.ravel(lenses[9]["ids"]).tolist() == steps[9]["rows"][1]["lens"]["ids"]
    assert lenses[10] is None


SLOW_LENS = """
let late = 0;
const [now, post] = [performance.now.bind(performance), self.postMessage];
performance.now = () => now() + late;
self.postMessage = (reply) => { if (reply.step?.rows[0].lens) late += 1000; post(reply) };"""


def test_a_lens_that_slows_the_reply_is_left_for_later(visitor, engine):
    visitor.plant(SLOW_LENS)
    visitor.open(CPU + START.replace("=12", "=30")).generate()
    steps = assert_shows(visitor, engine, {"refusal": 0.5}, maxTokens=30)

    def lens_at(step):
        return visitor.exported()["tracks"]["steered"]["tokens"][step]["jacobian"]

    assert lens_at(2) and not lens_at(20)
    visitor.tokens("Steered").nth(20).click()
    expect(visitor.ladder("Steered")).to_be_visible()
    assert lens_at(20) and not lens_at(25)
    read_the_grid(visitor)
    assert np.ravel(lens_at(25)["ids"]).tolist() == steps[25]["rows"][1]["lens"]["ids"]


def test_the_tuned_lens_fills_in_over_reply_and_prompt_without_generating_again(live, engine):
    steps = assert_shows(live, engine, {"refusal": 0.5})
    live.page.get_by_role("radio", name="Tuned").check()
    expect(live.page.locator("[aria-busy=true]")).to_have_count(0, timeout=1)
    live.page.get_by_label("Show the chat template").check()
    read_the_grid(live)
    live.page.get_by_label("Show the chat template").uncheck()
    last = len(engine.call("encode", {"messages": [USER]})) - 1

    tracks = live.exported()["tracks"]
    [reply] = engine.call("readLens", {"run": steps[0]["run"], "row": 1, "steps": [5], "tuned": True})
    [prompt] = engine.call("readPromptLens", {"messages": [USER], "positions": [last], "tuned": True})
    for token, wanted in (
        (tracks["steered"]["tokens"][5], reply),
        (tracks["prompt"]["tokens"][last], prompt),
    ):
        assert np.allclose(np.ravel(token["tuned"]["probs"]), wanted["probs"], atol=1e-4)


def test_any_token_can_be_pinned_steered_against_unsteered(live, engine):
    steps = assert_shows(live, engine, {"refusal": 0.5})
    [token] = engine.call("tokenize", "~")
    assert token not in steps[3]["rows"][1]["lens"]["ids"]
    live.tokens("Steered").nth(3).click()
    live.field("Any other token").fill("~")
    live.field("Any other token").press("Enter")
    chart = live.page.locator(".curve", has=live.button("Unpin ~"))
    chart.get_by_role("slider").press("End")
    for row, name in enumerate(("plain", "steered")):
        where = {"run": steps[0]["run"], "row": row, "steps": [3], "pinned": [token], "jacobian": True}
        [wanted] = engine.call("readLens", where)
        chart.get_by_role("slider").press("ArrowLeft")
        expect(chart.locator(f".curve-key .{name}")).to_contain_text(f"{abs(wanted['pinnedScores'][-2]):.1f}")
        chart.get_by_role("slider").press("End")
        end = chart.locator(f".curve-key .{name} b").inner_text()
        shown = float(end.removesuffix("%")) / 100 if "%" in end else float(end)
        assert shown == pytest.approx(wanted["pinned"][-1], rel=0.05)

    # The grid follows it, so it is read at every token.
    read_the_grid(live)
    live.tokens("Steered").nth(7).click()
    expect(chart).not_to_contain_text("not a top guess")
    live.button("Unpin ~").click()
    expect(chart).to_have_count(0)


def test_a_typed_word_is_pinned_with_and_without_its_space(live, engine):
    assert [len(engine.call("tokenize", form)) for form in (" a", "a")] == [1, 1]
    live.field("Any other token").fill("a")
    live.field("Any other token").press("Enter")
    expect(live.button("Unpin")).to_have_count(2)
    for name in ("Unpin a", "Unpin -a"):
        live.button(name).click()


def test_a_prompt_over_the_limit_is_refused_and_kept(live):
    live.field("Prompt").fill("~ " * 600)
    live.button("Generate").click()
    expect(live.problem).to_contain_text(re.compile(r"has \d+ tokens.*limit is 512"))
    expect(live.field("Prompt")).to_have_value("~ " * 600)
    expect(live.reply("Steered")).to_have_count(0)


def test_a_refusal_that_comes_after_newer_settings_is_dropped(live, engine):
    live.field("Prompt").fill("~ " * 600)
    send_then_choose = """async () => {
      document.querySelector(".ask").requestSubmit();
      document.querySelector(".examples button").click();
    }"""
    live.page.evaluate(send_then_choose)
    example = {"role": "user", "content": live.field("Prompt").input_value()}
    assert_shows(live, engine, {"refusal": 0.5}, messages=[example])
    expect(live.problem).to_be_empty()


def test_replies_that_are_replaced_before_their_ladders_are_drawn_bring_no_error(live):
    live.follow(START.replace("=12", "=1"))
    expect(live.tokens("Steered")).to_have_count(1)
    expect(live.ladder("Steered")).to_be_visible()
    # With no frames, the ladders stay on a run whose residuals the engine drops.
    wiggle = """async () => {
      const [slider, frame] = [document.querySelector(".slider input"), requestAnimationFrame];
      const held = [];
      globalThis.requestAnimationFrame = (draw) => held.push(draw);
      const pause = () => new Promise((resolve) => setTimeout(resolve, 200));
      for (const strength of [0.1, 0.2, 0.3]) {
        slider.value = strength;
        slider.dispatchEvent(new Event("input"));
        await pause();
      }
      document.querySelector(".any-token input").value = "~";
      document.querySelector(".any-token input").dispatchEvent(new Event("input"));
      document.querySelector(".any-token").requestSubmit();
      await pause();
      globalThis.requestAnimationFrame = frame;
      for (const draw of held) frame(draw);
    }"""
    live.page.evaluate(wiggle)
    expect(live.page.locator(".steered .reply-head")).to_contain_text("+0.3")
    expect(live.problem).to_be_empty(timeout=1000)
    live.button("Unpin").click()
