"""Runs one script against a built site, and prints what it returns as JSON.

    python -m bench.browser.probe dist script.js

The script is a module: `export default async function (siteUrl, options) { ... }`. It runs in an empty page
on the site's origin, and the files beside it can be fetched relative to `import.meta.url`.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.browser.harness import BrowserError, find_chromium, launch


def run_probe(
    site: Path,
    script: Path,
    binary: str,
    options: object = None,
    timeout: float = 120,
    flags: Sequence[str] = (),
) -> Any:
    with launch(binary, {"site": site, "probe": script.parent}, flags) as browser:
        site_url = f"http://top.localhost:{browser.server.server_port}/site/"
        return browser.top.call(f"/probe/{script.name}", "default", site_url, options or {}, timeout=timeout)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.browser.probe", description=__doc__.split("\n")[0], fromfile_prefix_chars="@"
    )
    parser.add_argument("site", type=Path)
    parser.add_argument("script", type=Path)
    parser.add_argument("--options", type=json.loads, help="JSON or @FILE, for the script's second argument")
    parser.add_argument("--browser", default=find_chromium(), help="a binary, or a script that launches one")
    parser.add_argument("--flag", action="append", default=[], help="for the browser, as --flag=--name")
    parser.add_argument("--timeout", type=float, default=120, help="seconds")
    args = parser.parse_args()
    try:
        result = run_probe(args.site, args.script, args.browser, args.options, args.timeout, args.flag)
    except BrowserError as error:
        raise SystemExit(f"{args.script}: {error}") from None
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
