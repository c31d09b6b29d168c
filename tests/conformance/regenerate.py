"""`python -m tests.conformance.regenerate` fills in each case's `ids`, `needs` and `expected`."""

import json
import tempfile

from safetensors.numpy import load_file
from transformers import AutoTokenizer

from tests.conformance import oracle
from tests.conformance.cases import FOLDER, intervention, load_cases, make_model


def derived(case, folder):
    """The fields that follow from the rest of a case, on the checkpoint in `folder`."""
    messages = [{"role": "user", "content": case["prompt"]}]
    ids = AutoTokenizer.from_pretrained(folder).apply_chat_template(messages, add_generation_prompt=True)[
        "input_ids"
    ]
    reads = {need for reader in case["readers"].values() for need in ("readers", reader["point"])}
    weights, config = (
        load_file(folder / "model.safetensors"),
        json.loads((folder / "config.json").read_text()),
    )
    expected = oracle.expected(case | {"ids": ids}, weights, config)
    return {"ids": ids, "needs": sorted(intervention(case).needs | reads), "expected": expected}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = make_model(temporary)
        for case in load_cases():
            path = FOLDER / "cases" / f"{case['name']}.json"
            fields = json.loads(path.read_text()) | derived(case, folder)
            lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in fields.items())
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
