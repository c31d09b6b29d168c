import shutil
from dataclasses import replace

import pytest

from steerscope.evaluation.check import Check, SideCheck
from steerscope.evaluation.intervals import share
from steerscope.evaluation.words.results import WordCalibration
from steerscope.methods.lenses.quality import LensQuality
from steerscope.quantise import Fidelity
from steerscope.site.evidence import WORDS_URL, Findings, evidence_url, render_evidence, sample_step
from steerscope.site.manifest import Manifest
from tests.support.browser import new_visitor
from tests.support.calibrations import ROOT
from tests.support.hosts import serve

MARKUP = '<img src=x onerror="document.title=1"> $\\bad$ 海賊 #&%20'
FIDELITY = Fidelity(
    chat={"kl": 0.05, "agreement": 0.9, "tokens": 1000},
    human={"kl": 0.15, "agreement": 0.8, "tokens": 1000},
    peak_activation=1,
)
WORDS = WordCalibration(
    key="",
    weights="other",
    sweep=[{"strength": 0.4, "on_topic": 0.9, "fluent": 0.8, "both": 0.7}],
    tested=0.4,
    result=share([True] * 3 + [False]),
    unsteered=share([False] * 4),
    replies=[{"word": MARKUP, "prompt": MARKUP, "text": MARKUP, "on_topic": True, "fluent": False}],
    swaps=share([True, False]),
    swap_replies=[
        {"question": f"Where is {word}?", "word": word, "other": "Peru", "text": MARKUP, "right": right}
        for word, right in (("Italy", True), ("Chad", False))
    ],
)
QUALITIES = {
    name: LensQuality(
        agreement=[0, 0.05, 0.5, 1],
        foresight=[0, 0, 0.2, 0.4],
        whole_words=[0, 0, share, 1],
        commonest=[1, 0.5, 0.2, 0.3],
        probabilities=name != "jacobian",
        positions=400,
    )
    for name, share in (("raw", 0.25), ("jacobian", 0.7), ("tuned", 0.5))
}


@pytest.fixture(scope="module")
def manifest(tiny_site):
    """The first slider is named with markup. The second has no calibration."""
    found = Manifest.model_validate_json((tiny_site / "manifest.json").read_bytes())
    first, second = found.sliders
    renamed = first.model_copy(
        update={"name": MARKUP, "high": first.high.model_copy(update={"label": MARKUP})}
    )
    page = found.page.model_copy(update={"title": MARKUP})
    return found.model_copy(update={"sliders": [renamed, second], "page": page})


@pytest.fixture(scope="module")
def host(tiny_site, manifest, tiny_calibration, tmp_path_factory):
    site = shutil.copytree(tiny_site, tmp_path_factory.mktemp("evidence") / "site")
    samples = [MARKUP, "", "x" * 400, "What a shitty day."]
    sides = {
        name: side.model_copy(
            update={"curve": [p.model_copy(update={"samples": samples}) for p in side.curve]}
        )
        for name, side in (("low", tiny_calibration.low), ("high", tiny_calibration.high))
    }
    checked = SideCheck(score=None, task=share([True, False]), holds=True)
    check = Check(task=share([True] * 3 + [False]), sides={MARKUP: {1: checked}})
    calibrations = {MARKUP: tiny_calibration.model_copy(update=sides)}
    step = replace(sample_step(site, manifest), prompt=MARKUP)
    step.top_tokens["jacobian"][-1] = MARKUP
    render_evidence(site, manifest, Findings(calibrations, check, WORDS, QUALITIES, step, FIDELITY, "abc"))
    with serve(site) as served:
        yield served


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")


def test_it_states_verdicts_and_fidelity(page, host, tiny_calibration):
    page.goto(host.url + "evidence.html")
    unfold(page)
    text = page.inner_text("main")
    assert tiny_calibration.high.reason in text and "has not been calibrated" in text
    assert page.get_by_role("row", name="Both").last.inner_text().split() == [
        "Both",
        "2,000",
        "0.100",
        "85.0%",
    ]


def test_it_gives_the_words_range_and_how_often_swaps_work_with_failures_too(page, host):
    page.goto(host.url + WORDS_URL)
    unfold(page)
    words, swaps = (page.inner_text(f"section:has({part})") for part in (":target", "#swaps"))
    assert all(part in words for part in ("+0.4, 75%", "another rounding", "not fluent", MARKUP))
    assert all(part in swaps for part in ("In 50%", "Where is …?", "1 of 2", "✗ did not"))


def test_it_compares_the_lenses_and_says_what_none_shows(page, host):
    page.goto(host.url + "evidence.html")
    assert page.get_by_role("row", name="Is a whole word").inner_text().split()[-3:] == ["25%", "70%", "50%"]
    last = page.get_by_role("group", name="The top guess at some layers").locator("tbody tr").first
    assert last.locator("th").inner_text() == "3" and last.locator("td").nth(1).inner_text() == MARKUP
    text = page.inner_text("main")
    assert "not the model's train of thought" in text and "Jacobian lens is a rough fit" in text


def test_it_has_one_baseline_no_advice_for_the_author_and_folds_swearing_away(page, host):
    page.goto(host.url + "evidence.html")
    page.get_by_text("Replies towards").first.click()
    text = page.inner_text("main")
    assert "x" * 400 in text and "shitty" not in text and "folded away for swearing" in text
    assert text.count("Unsteered, they get 75% of 4 easy questions") == 1 and "Give it" not in text


def test_markup_stays_text_and_the_sliders_link_finds_its_section(page, host):
    page.goto(host.url + evidence_url(MARKUP))
    unfold(page)
    assert MARKUP in page.inner_text(":target") and MARKUP in page.title()
    assert page.locator("dd.reply").first.inner_text() == MARKUP
    assert page.locator("img").count() == 1 and page.locator("script").count() == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_on_a_phone_it_is_accessible_and_loads_only_from_the_site(browser, host, scheme):
    with new_visitor(browser, color_scheme=scheme, viewport={"width": 360, "height": 700}) as visitor:
        page, requests, complaints = visitor.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda line: complaints.append(line.text))
        page.goto(host.url + "evidence.html")
        unfold(page)
        assert not complaints and all(url.startswith(host.url) for url in requests)
        assert page.evaluate("document.images[0].naturalWidth && document.images[0].currentSrc").endswith(
            f"{scheme}.svg"
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.evaluate((ROOT / "web/node_modules/axe-core/axe.min.js").read_text(encoding="utf-8"))
        assert page.evaluate("axe.run({ preload: false }).then(found => found.violations)") == []
