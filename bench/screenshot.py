"""Retakes the README's picture: the first view of a built site, as it opens.

python -m bench.screenshot dist
"""

import argparse
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from tests.support.browser import launch_chromium
from tests.support.hosts import serve

LAPTOP = {"width": 1366, "height": 768}
PICTURE = Path(__file__).parents[1] / "docs" / "screenshot.png"


def take_screenshot(browser: Browser, site: Path, out: Path) -> None:
    with (
        serve(site) as host,
        browser.new_context(viewport=LAPTOP, device_scale_factor=1.5, reduced_motion="reduce") as context,
    ):
        page = context.new_page()
        page.goto(host.url, wait_until="networkidle")
        # Without the empty margins, and down to the foot of the ladder's caption or of the sliders.
        edges = "parts => parts.map(part => part.getBoundingClientRect().toJSON())"
        boxes = page.locator(".inside, .sliders").evaluate_all(edges)
        left, bottom = min(box["left"] for box in boxes) - 20, max(box["bottom"] for box in boxes) + 10
        clip = {"x": left, "y": 0, "width": LAPTOP["width"] - 2 * left, "height": bottom}
        page.screenshot(path=out, clip=clip, full_page=True)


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
