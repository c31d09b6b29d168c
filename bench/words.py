"""Measures a site's words and swaps thoroughly, on its shipped weights.

python -m bench.words [site.toml] [--ship]

With --ship the result replaces the one that comes with Steerscope.
"""

import argparse
from pathlib import Path

from steerscope.evaluation.words import store
from steerscope.evaluation.words.calibrate import THOROUGH, calibrate_words
from steerscope.site.project import open_project
from steerscope.site.shipped import ShippedModel
from steerscope.site.words import word_calibration_key


def measure(shipped: ShippedModel, ship: bool) -> None:
    if not shipped.jacobian:
        raise SystemExit("This site has no Jacobian lens.")
    key = word_calibration_key(shipped)
    found = calibrate_words(shipped.model, shipped.jacobian, key, shipped.digest, THOROUGH)
    print("Development:", *found.sweep, sep="\n  ")
    print(f"Test, at {found.tested}: {found.result}\nUnsteered: {found.unsteered}\nSwaps: {found.swaps}")
    if ship:
        for old in store.SHIPPED.glob("*.json"):
            old.unlink()
        store.shipped_path(key).write_text(found.model_dump_json(indent=1) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config", type=Path, nargs="?", default=Path("site.toml"))
    parser.add_argument("--ship", action="store_true")
    args = parser.parse_args()
    measure(open_project(args.config).shipped, args.ship)


if __name__ == "__main__":
    main()
