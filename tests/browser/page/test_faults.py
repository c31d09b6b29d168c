"""What the visitor is told when the browser, the host or the GPU lets them down."""

import re

from playwright.sync_api import expect

from tests.support.hosts import html_instead, status

SHORT = "#v=1&prompt=Hi&maxTokens=3"
KEEP_DEVICE = """
const createBuffer = GPUDevice.prototype.createBuffer;
GPUDevice.prototype.createBuffer = function (options) {
  self.device = this;
  return createBuffer.call(this, options);
};"""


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


def test_without_a_gpu_it_runs_and_says_so(visitor):
    visitor.page.add_init_script("delete Navigator.prototype.gpu")
    visitor.plant("delete WorkerNavigator.prototype.gpu")
    expect(visitor.open(SHORT).page.locator("#engine")).to_contain_text("slowly")
    visitor.generate()
    expect(visitor.page.locator(".notice")).to_contain_text("has no WebGPU")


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
    visitor.page.locator(".live .steered .reply-head", has_text="refusal +0.6").wait_for()
    assert len(visitor.downloaded) == downloaded
