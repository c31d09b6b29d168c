"""Measures a built site beside its peers, in one browser and one run."""

import argparse
import json
import math
import re
import time
from pathlib import Path

from bench.browser.cases import all_cases, beside_baseline
from bench.browser.harness import START_SECONDS, BrowserError, find_chromium, launch
from bench.browser.report import Results
from bench.browser.runner import Runner, Settings


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.browser", description=__doc__)
    add = parser.add_argument
    add("site", type=Path, help="a folder that `steerscope site` wrote")
    add("--peers", type=Path, help="a folder that `python -m bench.browser.peers` wrote")
    add("--baseline", type=Path, help="another built site, which is measured in turns with the first")
    add("--out", type=Path, default=Path("bench/results"), help="for results.json and results.md")
    add("--browser", default=find_chromium(), help="a binary, or a script that launches one")
    add("--flag", action="append", default=[], help="for the browser, as --flag=--name")
    add("--only", type=re.compile, default="", metavar="REGEX", help="the cases to run, by name")
    add("--backend", choices=["webgpu", "cpu"], default="webgpu", help="Steerscope's back end")
    add("--rounds", type=int, default=5)
    add("--load-rounds", type=int, default=3)
    add("--tokens", type=int, default=64, help="in each reply")
    add("--long-days", type=int, default=35, help="sentences in the long prompt, of about 20 tokens each")
    add("--generations", type=int, default=200, help="before GPU memory is read again")
    add("--timeout", type=float, default=30, help="seconds for one load or one reply")
    add("--budget", type=float, default=math.inf, help="seconds after which nothing more is started")
    args = parser.parse_args()
    for folder, file in [
        (args.site, "manifest.json"),
        (args.baseline, "manifest.json"),
        (args.peers, "peers.json"),
    ]:
        if folder and not (folder / file).exists():
            parser.error(f"{folder} has no {file}")
    return args


def main() -> None:
    args = parse_arguments()
    manifest = json.loads((args.site / "manifest.json").read_bytes())
    peers = json.loads((args.peers / "peers.json").read_bytes()) if args.peers else {}
    settings = Settings(
        backend=args.backend,
        rounds=args.rounds,
        load_rounds=args.load_rounds,
        tokens=args.tokens,
        long_days=args.long_days,
        generations=args.generations,
        timeout=args.timeout,
        deadline=time.monotonic() + args.budget,
        context_length=manifest["network"]["contextLength"],
        peer_dtype=peers.get("dtype"),
    )
    folders = {name: folder for name in ("site", "baseline", "peers") if (folder := getattr(args, name))}
    with launch(args.browser, folders, args.flag) as browser:
        machine = browser.top.call("/bench/frames.js", "describeBrowser", timeout=START_SECONDS)
        on_gpu = args.backend == "webgpu"
        precisions = ["float16", "float32"] if on_gpu and machine["shaderF16"] else ["float32"]
        cases = all_cases(precisions, bool(peers), "jacobian" in manifest["lenses"])
        cases = [case for case in cases if on_gpu or case.section != "endurance"]
        chosen = [case for case in cases if args.only.search(case.name)]
        if not chosen:
            raise SystemExit("\n".join(["--only matches none of the cases:", *(case.name for case in cases)]))
        results = Results(args.out, {"model": manifest["source"]["name"], "peers": peers, **machine})
        Runner(browser, settings, results).run(beside_baseline(chosen) if args.baseline else chosen)
    print(results.markdown())
    if any(outcome.errors for outcome in results.outcomes.values()):
        raise SystemExit(1)


if __name__ == "__main__":
    try:
        main()
    except BrowserError as error:
        raise SystemExit(str(error)) from None
