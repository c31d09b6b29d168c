"""What the visitor is told when the browser, the host or the GPU lets them down."""

import re

from playwright.sync_api import expect

from tests.support.hosts import html_instead, status
from tests.support.visitor import CPU

SHORT = "#v=1&prompt=Hi&maxTokens=3"
KEEP_DEVICE = """
const createBuffer = GPUDevice.prototype.createBuffer;
GPUDevice.prototype.createBuffer = function (options) {
  self.device = this;
  return createBuffer.call(this, options);
};"""


def test_a_failed_download_names_the_file_and_can_be_retried(visitor):
    visitor.host.fail("assets/*", html_instead)
    visitor.open(CPU + SHORT).button("Generate").click()
    expect(visitor.problem).to_contain_text("assets/")
    visitor.host.mend()
    visitor.button("Try again").click()
    expect(visitor.tokens("Steered")).to_have_count(3)
    expect(visitor.problem).to_be_empty()


def test_a_download_shows_progress_and_can_be_cancelled(visitor):
    visitor.host.fail("assets/*", status(503))
    visitor.open().button("Generate").click()
    expect(visitor.page.get_by_role("progressbar")).to_be_visible()
    visitor.button("Cancel").click()
    expect(visitor.button("Generate")).to_be_enabled()
    expect(visitor.problem).to_be_empty()


def test_a_missing_recording_can_be_retried(visitor):
    visitor.host.fail("recordings/*", html_instead)
    expect(visitor.open().problem).to_contain_text("recordings/")
    visitor.host.mend()
    visitor.button("Try again").click()
    expect(visitor.ladder("Steered")).to_be_visible()
    expect(visitor.problem).to_be_empty()


def test_without_a_gpu_or_storage_it_runs_and_says_so(visitor):
    visitor.page.add_init_script("delete Navigator.prototype.gpu")
    visitor.plant("delete WorkerNavigator.prototype.gpu; Cache.prototype.put = async () => { throw Error() }")
    expect(visitor.open(SHORT).page.locator("#engine")).to_contain_text("slowly")
    visitor.generate()
    expect(visitor.page.locator(".notice")).to_contain_text(["has no WebGPU", "could not be stored"])


def test_a_lost_device_is_explained_and_the_retry_downloads_nothing(visitor):
    visitor.plant(KEEP_DEVICE)
    visitor.open(SHORT).generate()
    expect(visitor.page.locator("#engine")).to_contain_text("graphics card")
    downloaded = len(visitor.downloaded)
    [worker] = visitor.page.workers
    worker.evaluate("device.destroy()")
    visitor.slider("refusal").press("End")
    expect(visitor.problem).to_contain_text(re.compile("GPU|graphics"))
    visitor.button("Try again").click()
    expect(visitor.page.locator(".live .steered .reply-head")).to_contain_text("refusal +0.6")
    assert len(visitor.downloaded) == downloaded


def test_a_returning_visitor_works_offline_and_can_free_the_model(visitor):
    visitor.open(CPU + SHORT).generate()
    visitor.page.evaluate("navigator.serviceWorker.ready.then(() => {})")
    visitor.host.online = False
    visitor.page.reload()
    expect(visitor.page.locator("#engine")).to_contain_text("stored here")
    visitor.generate()
    visitor.host.online = True
    expect(visitor.page.locator(".storage")).to_contain_text(re.compile(r"stored \d+ MB"))
    visitor.button("Free this space").click()
    expect(visitor.page.locator(".storage")).to_have_count(0)
    visitor.page.reload()
    expect(visitor.page.locator("#engine")).to_contain_text("Downloads")


def test_plain_http_and_a_file_explain_themselves(visitor, tiny_site):
    visitor.page.goto(visitor.host.url.replace("127.0.0.1", "insecure.test"))
    expect(visitor.page.locator(".notice")).to_contain_text("HTTPS")
    expect(visitor.button("Generate")).to_be_disabled()
    expect(visitor.ladder("Steered")).to_be_visible()
    visitor.page.goto((tiny_site / "index.html").as_uri())
    expect(visitor.page.get_by_text("steerscope preview")).to_be_visible()
