"""The page marks the tokens that the loop guard chose, recorded or live."""

import re

import pytest
from playwright.sync_api import expect

from steerscope.backends.loop_guard import REPEAT_LIMITS
from tests.support.sites import build_site
from tests.support.tiny import make_tiny
from tests.support.visitor import CPU, visiting

# The reply says one token again and again, until the guard bans it.
FIRST_GUARDED = int(REPEAT_LIMITS[0]) + 1


@pytest.fixture(scope="module")
def looping_site(tmp_path_factory):
    def repeat_the_last_token(tensors):
        tensors["model.norm.weight"][:] = 1
        tensors["model.embed_tokens.weight"] *= 100

    folder = tmp_path_factory.mktemp("looping")
    model = make_tiny(folder / "model", chat_template=None, edit=repeat_the_last_token)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("steerscope.site.build.DRAFT_REPLY_TOKENS", FIRST_GUARDED + 4)
        return build_site(model, folder / "dist", 'slider = []\nexamples = ["It is the"]')


@pytest.mark.parametrize("live", [False, True], ids=["recorded", "live"])
def test_a_token_that_the_guard_chose_is_marked_and_explained(browser, looping_site, live):
    with visiting(browser, looping_site) as visitor:
        visitor.open(f"{CPU}#v=1&maxTokens={FIRST_GUARDED + 4}" if live else CPU)
        if live:
            visitor.generate()
        expect(visitor.page.locator(".hint")).to_contain_text("marks a word that the loop guard chose")
        marked = visitor.page.locator(".replies").get_by_role("option", name=re.compile("loop guard"))
        expect(marked).to_have_attribute("data-at", str(FIRST_GUARDED))
        marked.click()
        expect(visitor.page.get_by_text("The reply was repeating itself")).to_be_visible()
        tokens = visitor.exported()["tracks"]["plain"]["tokens"]
        assert [at for at, token in enumerate(tokens) if token["guarded"]] == [FIRST_GUARDED]
