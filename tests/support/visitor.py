"""The page as a visitor meets it: by its labels and roles."""

import json
from contextlib import contextmanager
from dataclasses import replace

from playwright.sync_api import expect

from tests.support.browser import TIMEOUT_MS, new_visitor
from tests.support.hosts import serve

expect.set_options(timeout=TIMEOUT_MS / 4)

CPU = "?backend=cpu"
MARKUP = "<img src=x onerror=alert(1)> &amp; 海"


class Visitor:
    def __init__(self, page, host):
        self.page, self.host = page, host
        self.errors = []
        page.on("pageerror", self.errors.append)

    def open(self, suffix=CPU):
        self.page.goto("about:blank")
        self.page.goto(self.host.url + suffix)
        expect(self.page.get_by_label("Prompt", exact=True)).to_be_visible()
        return self

    def follow(self, fragment):
        """Opens a link in the page as it stands, so a loaded model stays loaded."""
        self.page.evaluate("fragment => { location.hash = ''; location.hash = fragment }", fragment)
        self.settle()

    def wait_until_kept(self, words):
        """Until the link that a reload would open has them."""
        for _ in range(TIMEOUT_MS // 400):
            if words in (kept := self.page.evaluate("history.state?.fragment ?? ''")):
                return
            self.page.wait_for_timeout(100)
        raise AssertionError(f"{words!r} is not in {kept!r}")

    def plant(self, script):
        """Runs in the engine's worker before anything else."""
        self.host.fail("*worker.js", lambda reply: replace(reply, body=f"{{{script}}}".encode() + reply.body))

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def slider(self, name):
        return self.page.get_by_role("slider", name=name, exact=True)

    def unfold(self, title):
        if self.button(title).get_attribute("aria-expanded") == "false":
            self.button(title).click()

    def enter(self, label, value):
        self.unfold("More controls")
        self.field(label).fill(str(value))
        self.field(label).blur()
        self.settle()

    def generate(self):
        self.button("Generate").click()
        self.page.locator(".replies.live").wait_for()
        self.settle()

    def settle(self):
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        expect(self.page.locator("[aria-busy=true]")).to_have_count(0)

    def reply(self, title):
        return self.page.get_by_role("listbox", name=f"{title} reply", exact=True)

    def tokens(self, title):
        return self.reply(title).get_by_role("option")

    def ladder(self, title):
        """The ladder, once it has that side and every side is read."""
        side = self.page.get_by_role("columnheader").get_by_text(title, exact=True)
        return self.page.locator(".ladder:not(:has(.absent))").get_by_role("table").filter(has=side)

    def download(self, name):
        with self.page.expect_download() as started:
            self.button(name).click()
        return started.value.path()

    def exported(self):
        self.unfold("Share")
        return json.loads(self.download("Save the run as JSON").read_text(encoding="utf-8"))

    def fragment(self):
        self.unfold("Share")
        return "#" + self.field("Link").input_value().partition("#")[2]

    @property
    def problem(self):
        return self.page.get_by_role("alert")

    @property
    def downloaded(self):
        return [path for path in self.host.requests if path.startswith("assets/")]


@contextmanager
def visiting(browser, site, **options):
    """A first visit, on which the page may throw nothing."""
    with serve(site) as host, new_visitor(browser, **options) as context:
        visitor = Visitor(context.new_page(), host)
        yield visitor
        assert not visitor.errors


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))
