"""The page's random control and a slider's low side, against Python's."""

import json
import shutil
from urllib.parse import urlencode

import numpy as np
import pytest
from playwright.sync_api import expect

from steerscope.core import Direction, Row
from steerscope.core.random_control import random_control
from steerscope.core.vectors import with_length
from steerscope.export.assets import write_asset
from tests.support.parity import shipped_model
from tests.support.visitor import CPU, read_json, visiting

LAYERS = [0, 1]
HIGH, LOW = 0.3 * np.random.default_rng(0).standard_normal((2, len(LAYERS), 128), np.float32)
DIRECTION = Direction(dict(enumerate(HIGH)), low_vectors=dict(enumerate(LOW)))


@pytest.fixture(scope="module")
def two_sided(browser, tiny_site, tmp_path_factory):
    """Its refusal slider steers with DIRECTION."""
    site = shutil.copytree(tiny_site, tmp_path_factory.mktemp("two-sided") / "dist")
    manifest = read_json(site / "manifest.json")
    high, low = (write_asset(side.tobytes(), site).model_dump(mode="json") for side in (HIGH, LOW))
    manifest["sliders"][0] |= {"layers": LAYERS, "vectorLayers": LAYERS, "vectors": high, "lowVectors": low}
    (site / "manifest.json").write_text(json.dumps(manifest))
    with visiting(browser, site) as visitor:
        visitor.open(f"{CPU}#v=1&maxTokens=1").generate()
        yield visitor


@pytest.mark.parametrize(("strength", "seed"), [(1, 0), (-1, 2**32 - 1)])
def test_each_side_of_a_slider_of_several_layers_and_its_control_are_pythons(
    two_sided, tiny_site, strength, seed
):
    two_sided.follow(f"#v=1&prompt=Hi&maxTokens=8&control=true&seed={seed}&steer.refusal={strength}")
    tracks = two_sided.exported()["tracks"]
    model = shipped_model(tiny_site).model
    directions = [DIRECTION, random_control(DIRECTION, seed), DIRECTION.side(-strength)]
    steered, control, other_side = model.complete(
        [Row(model.encode("Hi"), d.steer(strength), 8, residuals=True) for d in directions]
    )
    assert [token["id"] for token in tracks["steered"]["tokens"]] == steered.ids != other_side.ids
    # Replies are coloured along the line from the low end to the high end.
    along = [step.residuals[LAYERS[-1] + 1] @ with_length(HIGH[-1] + LOW[-1], 1) for step in steered.steps]
    read = [token["readings"]["refusal"] for token in tracks["steered"]["tokens"]]
    np.testing.assert_allclose(read, along, atol=1e-3 * np.abs(along).max())
    assert [token["id"] for token in tracks["control"]["tokens"]] == control.ids != steered.ids


def test_the_control_does_not_depend_on_the_names_or_the_order_of_own_sliders(visitor):
    def control(words_by_name):
        fields = [("v", 1), ("prompt", "Hi"), ("maxTokens", 8), ("control", "true")]
        for name, (word, strength) in words_by_name.items():
            pairs = [{"positive": f"{word} {n}!", "negative": f"No {n}."} for n in range(2)]
            fields += [(f"steer.{name}", strength), ("own", json.dumps({"name": name, "pairs": pairs}))]
        visitor.follow("#" + urlencode(fields))
        expect(visitor.page.locator(".steered .reply-head")).to_contain_text(name)
        return visitor.reply("Random direction").text_content()

    visitor.open(f"{CPU}#v=1&maxTokens=1").generate()
    senders = control({"glad": ("Yes", 1), "keen": ("Sure", 0.5)})
    assert senders != visitor.reply("Unsteered").text_content()
    # "refusal" is taken, so the page renames it.
    assert control({"zest": ("Sure", 0.5), "refusal": ("Yes", 1)}) == senders
