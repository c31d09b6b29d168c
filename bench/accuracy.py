"""How often a GPU's raw and Jacobian lenses name the numpy reference's top token, on the same 4-bit weights.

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
    from steerscope.site.shipped import ShippedModel

PROMPTS, REPLY_TOKENS = 20, 32


def expect(shipped: "ShippedModel") -> list[dict[str, Any]]:
    """The `shipped` model only drafts each reply, which the reference then confirms."""
    from steerscope.core import Row
    from steerscope.methods.pairs import read_pairs
    from steerscope.reference import JacobianReference, Reference

    model, weights = shipped.model, shipped.weights()
    reference = Reference(weights.config, weights.arrays(), weights.token_count)
    scorers = {"raw": reference.logits}
    if lens := shipped.jacobian:
        scorers["jacobian"] = JacobianReference(reference, vars(lens)).scores
    prompts = [model.encode(pair.prompt or "") for pair in read_pairs("formality")[:PROMPTS]]
    drafts = model.complete([Row(ids, max_tokens=REPLY_TOKENS, repetition_penalty=1) for ids in prompts])
    cases = []
    for prompt, draft in zip(prompts, drafts, strict=True):
        residuals = reference.forward([*prompt, *draft.ids[:-1]])[len(prompt) - 1 :]
        tops = {name: score(residuals).argmax(-1).tolist() for name, score in scorers.items()}
        parted = (step + 1 for step, token in enumerate(draft.ids) if tops["raw"][step][-1] != token)
        end = next(parted, None)
        tops = {name: steps[:end] for name, steps in tops.items()}
        cases.append({"promptIds": prompt, "forceTokens": [top[-1] for top in tops["raw"]], "tops": tops})
    return cases


def measure(site: Path, cases: list[dict[str, Any]], browser: str, precisions: list[str]) -> None:
    options = {"cases": cases, "precisions": precisions}
    print(f"{len(cases)} prompts, {sum(len(case['forceTokens']) for case in cases)} tokens")
    for run in run_probe(site, Path(__file__).with_suffix(".js"), browser, options):
        expected = [top for case in cases for top in case["tops"][run["lens"]]]
        levels = zip(zip(*run["tops"], strict=True), zip(*expected, strict=True), strict=True)
        shares = [sum(a == b for a, b in zip(*level, strict=True)) / len(expected) for level in levels]
        print(
            f"{run['lens']} lens, {run['precision']}, {run['rows']} row(s), replay {run['replay']}: "
            f"{sum(shares) / len(shares):.2%} of cells, {min(shares):.2%} at the worst level",
            *run["notices"],
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["expect", "measure"])
    parser.add_argument("source", type=Path, help="site.toml to expect from, or the built site to measure")
    parser.add_argument("expected", type=Path)
    parser.add_argument("--browser", default=find_chromium(), help="a binary, or a script that launches one")
    parser.add_argument("--precisions", nargs="+", default=["float16", "float32"])
    args = parser.parse_args()
    if args.action == "measure":
        measure(args.source, json.loads(args.expected.read_text()), args.browser, args.precisions)
    else:
        from steerscope.site.project import open_project

        args.expected.write_text(json.dumps(expect(open_project(args.source).shipped)))


if __name__ == "__main__":
    main()
