"""A copy of the tiny site whose first example has nine layers of known guesses."""

import json
import shutil

from tests.support.visitor import read_json

LAYERS = 9
RELIABLE_FROM = 3
RUNNERS_UP = [" tea", "ing", " cup", ":"]
END = "<|im_end|>"

# For each token: its text, and the top guess at each level from the input to the output.
PLAIN = [
    (" A", [" A"] * 10),
    (" good", ["xq", "zz", "qx", " lot", " tasty", " tasty", " tasty", " good", " GOOD", " good"]),
    (" leaves", ["xq", "zz", "qx", *[":"] * 7]),
    *[(" and", [" and"] * 10)] * 36,
    (END, ["xq", "zz", "qx", *[" stop"] * 5, END, END]),
]
STEERED = [
    (" A", [" A"] * 10),
    (" salty", ["xq", "zz", "qx", " lot", " sea", " sea", " sea", " salty", " salty", " salty"]),
]
PROMPT = [(text, ["xq"] * 9 + [" tea"]) for text in ("<|im_start|>", "user", " Tea", "?", END)]
TEMPLATE = [0, 1, 4]


def value_at(level, rank):
    """Scores rise with the level. At the output, the top guess has 74% and ":", the last runner-up, 5%."""
    return [0.74, 0.09, 0.07, 0.06, 0.05][rank] if level == LAYERS else round(level + 3 - rank / 2, 1)


def recording(script, ids, **rest):
    def id_of(label):
        return ids.setdefault(label, 1000 + len(ids))

    spare = {":": " leaves", " tea": " pot"}
    rungs = [
        [top, *(spare[other] if other == top else other for other in RUNNERS_UP)]
        for _, tops in script
        for top in tops
    ]
    levels = [level for _ in script for level in range(LAYERS + 1)]
    written = [text for text, tops in script for _ in tops]
    ranks = [rung.index(text) if text in rung else None for rung, text in zip(rungs, written, strict=True)]
    lens = {
        "guesses": 5,
        "ids": [id_of(label) for rung in rungs for label in rung],
        "values": [value_at(level, rank) for level in levels for rank in range(5)],
        "chosenValues": [
            0 if r is None else value_at(level, r) for level, r in zip(levels, ranks, strict=True)
        ],
    }
    return {
        "ids": [id_of(text) for text, _ in script],
        "texts": ["" if text == END else text for text, _ in script],
        "labels": {token: label for label, token in ids.items()},
        "lens": lens,
        "finish": "stop",
        "guarded": [],
        "readings": {},
        "template": [],
        "highlight": 1,
        **rest,
    }


def script_site(tiny_site, folder):
    """It opens on the first slider, which steers the fourth layer, and the tuned lens is not recorded."""
    site = shutil.copytree(tiny_site, folder / "dist")
    manifest = read_json(site / "manifest.json")
    manifest["network"]["layers"] = LAYERS
    for lens in manifest["lenses"].values():
        lens["reliability"] = [0] * RELIABLE_FROM + [1] * (LAYERS + 1 - RELIABLE_FROM)
    manifest["lenses"]["jacobian"]["rough"] = True
    slider, example = manifest["sliders"][0], manifest["page"]["examples"][0]
    slider["layers"] = [3]
    ids = {END: manifest["tokenizer"]["endIds"][0]}
    for name, runs, made in (
        ("plain", [example["unsteered"]], recording(PLAIN, ids)),
        ("steered", example["steered"][slider["name"]], recording(STEERED, ids)),
        ("prompt", [example["promptRun"]], recording(PROMPT, ids, finish=None, template=TEMPLATE)),
    ):
        (site / f"{name}.json").write_text(json.dumps(made))
        for run in runs:
            run["paths"] = dict.fromkeys(("jacobian", "raw"), f"{name}.json")
    (site / "manifest.json").write_text(json.dumps(manifest))
    return site
