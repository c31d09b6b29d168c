"""What the page tells a visitor about storage and its address, and coming back without a connection."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import TIMEOUT_MS
from tests.support.hosts import HOSTS, html_instead, serve
from tests.support.visits import call_module, copy_site, downloaded, restamp, weight_paths

CPU = "?backend=cpu"
SNAPSHOTS = "async () => (await caches.keys()).filter((name) => name.startsWith('steerscope-page'))"
UPDATE_WORKER = """async () => {
  const registration = await navigator.serviceWorker.ready;
  await registration.update();
  const worker = registration.installing ?? registration.waiting ?? registration.active;
  while (worker.state !== "activated") await new Promise((resolve) => (worker.onstatechange = resolve));
}"""


def generate(page):
    page.get_by_label("Prompt", exact=True).fill("A prompt that has no recording")
    page.get_by_role("button", name="Generate").click()


def live_reply(page):
    replies = page.get_by_role("region", name="Replies")
    expect(replies).to_contain_text("Live", timeout=TIMEOUT_MS)
    expect(replies).to_have_attribute("aria-busy", "false", timeout=TIMEOUT_MS)
    return replies.inner_text()


def first_visit(page, host):
    page.goto(host.url + CPU)
    generate(page)
    reply = live_reply(page)
    page.evaluate("""() => navigator.serviceWorker.controller ?? new Promise(
      (resolve) => navigator.serviceWorker.addEventListener("controllerchange", () => resolve()))""")
    return reply


@pytest.mark.parametrize("name", ["cloudflare-pages", "hugging-face-space"])
def test_a_returning_visitor_works_offline(context, tiny_site, name):
    with serve(tiny_site, habits=HOSTS[name]) as host:
        page = context.new_page()
        reply = first_visit(page, host)
        page.close()
        host.online = False

        page = context.new_page()
        page.goto(host.url + CPU)
        expect(page.get_by_role("region", name="Replies")).to_contain_text("Recorded")
        generate(page)
        assert live_reply(page) == reply
        assert page.goto(host.url + "evidence.html").ok


def test_a_republished_page_is_seen_at_once_and_replaces_the_offline_copy(page, tiny_site, tmp_path):
    newer = copy_site(tiny_site, tmp_path / "newer")
    index = newer / "index.html"
    index.write_bytes(index.read_bytes().replace(b"<title>", b"<title>Newer "))
    restamp(newer)

    with serve(tiny_site, habits=HOSTS["github-pages"]) as host:
        first_visit(page, host)
        [older_snapshot] = page.evaluate(SNAPSHOTS)
        host.publish(newer)
        page.goto(host.blank_url)
        page.goto(host.url + CPU)
        assert page.title().startswith("Newer")

        # The browser would look for a new worker by itself, a few seconds later.
        page.evaluate(UPDATE_WORKER)
        [snapshot] = page.evaluate(SNAPSHOTS)
        assert snapshot != older_snapshot
        host.online = False
        page.reload()
        assert page.title().startswith("Newer")


def test_a_failed_download_can_be_tried_again_and_the_stored_model_freed(page, tiny_site):
    [path] = weight_paths(tiny_site)
    with serve(tiny_site) as host:
        host.fail(path, html_instead)
        page.goto(host.url + CPU)
        generate(page)
        expect(page.get_by_role("alert")).to_contain_text(path, timeout=TIMEOUT_MS)
        host.mend()
        page.get_by_role("button", name="Try again").click()
        live_reply(page)

        free = page.get_by_role("button", name="Free this space")
        expect(free.locator("..")).to_contain_text(f"{round(call_module(page, 'storedBytes') / 1e6)} MB")
        free.click()
        expect(free).to_have_count(0)
        assert call_module(page, "storedBytes") == 0


def test_the_page_says_when_the_model_could_not_be_stored(page, tiny_site):
    with serve(tiny_site) as host:
        page.goto(host.url + CPU)
        quota = {"origin": page.evaluate("origin"), "quotaSize": 100_000}
        page.context.new_cdp_session(page).send("Storage.overrideQuotaForOrigin", quota)
        generate(page)
        live_reply(page)
        expect(page.get_by_text("could not be stored")).to_be_visible()


def test_a_page_on_plain_http_explains_itself_and_shows_its_recordings(page, tiny_site):
    with serve(tiny_site) as host:
        page.goto(host.url.replace("127.0.0.1", "insecure.test"))
        expect(page.get_by_text("over HTTPS")).to_be_visible()
        expect(page.get_by_role("region", name="Replies")).to_contain_text("Recorded")
        assert downloaded(host) == []


def test_a_page_opened_as_a_file_explains_itself(page, tiny_site):
    page.goto((tiny_site / "index.html").as_uri())
    expect(page.get_by_text("steerscope preview")).to_be_visible()
