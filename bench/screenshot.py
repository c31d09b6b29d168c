"""Retakes the README's picture: the first view of a built site, as it opens.

python -m bench.screenshot dist
"""

import argparse
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from tests.support.browser import launch_chromium
from tests.support.hosts import serve

WIDTH = 1120
PICTURE = Path(__file__).parents[1] / "docs" / "screenshot.png"


def take_screenshot(browser: Browser, site: Path, out: Path) -> None:
    with (
        serve(site) as host,
        browser.new_context(device_scale_factor=1.5, reduced_motion="reduce") as context,
    ):
        page = context.new_page()
        page.set_viewport_size({"width": WIDTH, "height": 1400})
        page.goto(host.url, wait_until="networkidle")
        # Down to the rung at which steering enters, or the last of all.
        last = page.locator(".ladder .entry, .ladder:last-child tbody tr:last-child").first
        bottom = last.evaluate("rung => rung.getBoundingClientRect().bottom + 3")
        page.screenshot(path=out, clip={"x": 0, "y": 0, "width": WIDTH, "height": bottom})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.screenshot", description=__doc__.split("\n")[0])
    parser.add_argument("site", type=Path)
    parser.add_argument("--out", type=Path, default=PICTURE)
    args = parser.parse_args()
    with sync_playwright() as playwright, launch_chromium(playwright) as browser:
        take_screenshot(browser, args.site, args.out)
    print(args.out)


if __name__ == "__main__":
    main()
