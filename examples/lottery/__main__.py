"""python -m examples.lottery [--model MODEL | --url URL] [--out DIR] [--small]"""

import argparse
import logging
import sys
from contextlib import ExitStack
from pathlib import Path

import steerscope as ss
from steerscope import edsl, progress

from . import design
from .report import VERDICTS, write_report
from .study import Study


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.lottery", description="Run the lottery study.")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="a hub name or a folder"
    )
    source.add_argument("--url", help="a Steerscope server that is running already")
    parser.add_argument("--out", type=Path, default=Path("lottery-results"))
    parser.add_argument("--small", action="store_true", help="every stage, with too few answers to trust")
    options = parser.parse_args()
    logging.getLogger("edsl.runner.executor").setLevel(
        logging.CRITICAL
    )  # the report counts malformed answers

    with progress.shown(), ExitStack() as stack:
        if not options.url:
            from steerscope.server import running

            server = running(ss.load(options.model), artifacts=str(options.out / "server"))
            options.url = stack.enter_context(server).url
        baseline = edsl.connect(options.url, artifacts=options.out / "artifacts", **design.SAMPLING)
        study = Study(baseline, design.SMALL if options.small else design.FULL, options.out)
        findings = study.run()
    write_report(findings, study.trials, baseline.capabilities, options.out)
    print(f"{VERDICTS[findings.verdict]}\nThe report is {options.out / 'report.md'}.")


if __name__ == "__main__":
    try:
        main()
    except ss.SteerscopeError as error:
        sys.exit(f"Error: {error}")
