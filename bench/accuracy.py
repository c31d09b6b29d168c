"""How often a GPU's lens names the same top token as the numpy reference on the same 4-bit weights.

python -m bench.accuracy expect site.toml expected.json     needs the package
python -m bench.accuracy measure dist expected.json         needs only a Chromium
"""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.browser.harness import find_chromium
from bench.browser.probe import run_probe

if TYPE_CHECKING:
    from steerscope.api import Model
    from steerscope.quantise import QuantisedWeights

PROMPTS, REPLY_TOKENS = 20, 32


def expect(model: "Model", weights: "QuantisedWeights") -> list[dict[str, Any]]:
    """`model` runs `weights`. It only drafts each reply, which the reference then confirms."""
    from steerscope.core import Row
    from steerscope.methods.pairs import read_pairs
    from steerscope.reference import Reference

    reference = Reference(weights.config, weights.arrays(), weights.token_count)
    prompts = [model.encode(pair.prompt or "") for pair in read_pairs("formality")[:PROMPTS]]
    drafts = model.complete([Row(ids, max_tokens=REPLY_TOKENS, repetition_penalty=1) for ids in prompts])
    cases = []
    for prompt, draft in zip(prompts, drafts, strict=True):
        residuals = reference.forward([*prompt, *draft.ids[:-1]])[len(prompt) - 1 :]
        tops = reference.logits(residuals).argmax(-1).tolist()
        parted = (step + 1 for step, token in enumerate(draft.ids) if tops[step][-1] != token)
        tops = tops[: next(parted, None)]
        cases.append({"promptIds": prompt, "forceTokens": [top[-1] for top in tops], "tops": tops})
    return cases


def measure(site: Path, cases: list[dict[str, Any]], browser: str) -> None:
    options = {"cases": cases, "precisions": ["float16", "float32"]}
    expected = [top for case in cases for top in case["tops"]]
    print(f"{len(cases)} prompts, {len(expected)} tokens, {len(expected[0])} levels")
    for run in run_probe(site, Path(__file__).with_suffix(".js"), browser, options):
        levels = zip(zip(*run["tops"], strict=True), zip(*expected, strict=True), strict=True)
        shares = [sum(a == b for a, b in zip(*level, strict=True)) / len(expected) for level in levels]
        print(
            f"{run['precision']}, {run['rows']} row(s), replay {run['replay']}: "
            f"{sum(shares) / len(shares):.2%} of cells, {min(shares):.2%} at the worst level",
            *run["notices"],
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["expect", "measure"])
    parser.add_argument("source", type=Path, help="site.toml to expect from, or the built site to measure")
    parser.add_argument("expected", type=Path)
    parser.add_argument("--browser", default=find_chromium(), help="a binary, or a script that launches one")
    args = parser.parse_args()
    if args.action == "measure":
        measure(args.source, json.loads(args.expected.read_text()), args.browser)
    else:
        from steerscope.site.project import open_project

        shipped = open_project(args.source).shipped
        args.expected.write_text(json.dumps(expect(shipped.model, shipped.weights())))


if __name__ == "__main__":
    main()
