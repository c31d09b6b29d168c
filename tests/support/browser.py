"""Chromium under Playwright, with WebGPU. Without a graphics card that is SwiftShader: real, but slow."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

TIMEOUT_MS = 120_000


def chromium_path(playwright):
    """The system's Chromium if there is one, otherwise the one that Playwright installs."""
    return shutil.which("chromium") or playwright.chromium.executable_path


def launch_chromium(playwright, *flags):
    args = ["--enable-unsafe-webgpu", "--js-flags=--expose-gc", *flags]
    return playwright.chromium.launch(executable_path=chromium_path(playwright), args=args)


@pytest.fixture(scope="session")
def playwright():
    with sync_playwright() as driver:
        yield driver


@pytest.fixture(scope="session")
def browser(playwright):
    # A name that is not localhost makes a page on plain HTTP insecure, as it is on a real host.
    with launch_chromium(playwright, "--host-resolver-rules=MAP insecure.test 127.0.0.1") as chromium:
        yield chromium


def new_visitor(browser, **options):
    """A context with empty storage. Its console errors are printed, so a failed test shows them."""
    context = browser.new_context(**options)
    context.set_default_timeout(TIMEOUT_MS)
    context.on("console", lambda line: line.type in ("error", "warning") and print("console:", line.text))
    context.on("weberror", lambda event: print("uncaught:", event.error))
    return context


@pytest.fixture
def context(browser):
    with new_visitor(browser) as visitor:
        yield visitor


@pytest.fixture
def page(context):
    return context.new_page()
