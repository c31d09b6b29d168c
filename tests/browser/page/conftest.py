import json

import pytest
from playwright.sync_api import expect

from tests.support.scripted import script_site
from tests.support.sites import build_site
from tests.support.visitor import MARKUP, read_json, visiting

TEMPLATE = """{% extends "steerscope/index.html.j2" %}
{% block footer %}<p>A footer of our own</p>{% endblock %}"""


@pytest.fixture
def visitor(browser, tiny_site):
    with visiting(browser, tiny_site) as found:
        yield found


@pytest.fixture(scope="package")
def dressed_site(tiny_llama, tmp_path_factory):
    """Every option of the page, markup wherever text goes, and verdicts and zones on its sliders."""
    folder = tmp_path_factory.mktemp("dressed")
    (folder / "templates").mkdir()
    (folder / "templates/index.html.j2").write_text(TEMPLATE)
    (folder / "pairs.csv").write_text(
        "positive,negative\n" + "".join(f"Yes {n}!,No {n}.\n" for n in range(8))
    )
    markup = json.dumps(MARKUP)
    toml = f"""
        title = {markup}
        description = {markup}
        text = {markup}
        examples = [{markup}]
        accent = "#ffd400"
        narrator = true
        templates = "templates"
        context_length = 512
        slider = [{{ name = "refusal" }}, {{ name = {markup}, pairs = "pairs.csv", high = {markup} }}]
    """
    site = build_site(tiny_llama, folder / "dist", toml, quick=False)

    manifest = read_json(site / "manifest.json")
    for slider, doubt in zip(manifest["sliders"], ("fails", "inconclusive"), strict=True):
        slider |= {"usable": [0, 0.36], "evidence": "evidence.html#sliders"}
        slider["low"] |= {"verdict": doubt, "coherent": -0.2}
        slider["high"] |= {"verdict": "works", "coherent": 0.4}
    manifest["lenses"]["jacobian"]["reliability"] = [0.1, 0.4, 0.6, 1]
    manifest["lenses"]["tuned"]["reliability"] = [0.1, 0.5, 0.6, 1]
    (site / "manifest.json").write_text(json.dumps(manifest))

    path = site / manifest["page"]["examples"][0]["unsteered"]["paths"]["jacobian"]
    recording = read_json(path)
    recording["texts"][0] = MARKUP
    recording["labels"] = dict.fromkeys(recording["labels"], MARKUP)
    path.write_text(json.dumps(recording))
    return site


@pytest.fixture
def dressed(browser, dressed_site):
    with visiting(browser, dressed_site) as found:
        yield found


@pytest.fixture(scope="package")
def scripted_site(tiny_site, tmp_path_factory):
    return script_site(tiny_site, tmp_path_factory.mktemp("scripted"))


@pytest.fixture
def scripted(browser, scripted_site):
    with visiting(browser, scripted_site, has_touch=True) as found:
        expect(found.open().ladder("Steered")).to_be_visible()
        yield found
