"""Lists what a first visit fetches before anything is pressed, with its size under gzip.

python -m bench.first_view dist
"""

import argparse
import gzip
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.browser import launch_chromium
from tests.support.hosts import serve


def compressed_size(file: Path) -> int:
    return len(gzip.compress(file.read_bytes()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.first_view", description=__doc__.split("\n")[0])
    parser.add_argument("site", type=Path)
    site = parser.parse_args().site
    with sync_playwright() as playwright, launch_chromium(playwright) as browser, serve(site) as host:
        browser.new_page().goto(host.url, wait_until="networkidle")
    sizes = [(compressed_size(site / (path or "index.html")), path or "index.html") for path in host.requests]
    for size, path in [*sizes, (sum(size for size, _ in sizes), "in all")]:
        print(f"{size:9,} {path}")


if __name__ == "__main__":
    main()
