"""Calibrated quantisation beside plain rounding, and the tuned lens beside the raw one, in one run.

python bench/fidelity.py [MODEL] [--save DIR]
"""

import argparse
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import steerscope
from steerscope import progress
from steerscope.api import Model
from steerscope.methods.lenses.logit import LogitLens
from steerscope.methods.lenses.measuring import measure_lenses
from steerscope.methods.lenses.quality import LensQuality, middle_third
from steerscope.methods.lenses.tuned_fitting import fit_tuned_lens
from steerscope.quantise import (
    QUICK,
    Fidelity,
    QuantisationSettings,
    QuantisedWeights,
    gather_corpus,
    measure_fidelity,
    quantise,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--lens-tokens", type=int, default=2000, help="held-out positions for the lenses")
    parser.add_argument("--save", type=Path, help="a folder for the corpus, the weights and the lens")
    arguments = parser.parse_args()
    model, settings = steerscope.load(arguments.model), QuantisationSettings()
    print(model)

    with timed("Gathering text"):
        corpus = gather_corpus(model, settings)
    with timed("Quantising"):
        calibrated = quantise(model, settings, corpus)
    with timed("Measuring fidelity"):
        fidelity = measure_fidelity(model, calibrated, corpus)
    plain = plain_q4f16(model)
    baseline = measure_fidelity(model, plain, corpus)
    print_weights({"plain q4f16": (plain, baseline), "calibrated": (calibrated, fidelity)}, baseline)

    calibrated.apply(model)
    with timed("Fitting the tuned lens"):
        lens = fit_tuned_lens(model, corpus)
    with timed("Scoring both lenses"):
        lenses = {"raw": LogitLens(), "tuned": lens}
        found = measure_lenses(model, lenses, corpus.held_out.samples, arguments.lens_tokens)
    print_lenses(found["raw"], found["tuned"], lens.nbytes)

    if folder := arguments.save:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "corpus.json").write_text(corpus.model_dump_json())
        calibrated.save(folder / "weights.safetensors")
        lens.save(folder / "lens.safetensors")


def plain_q4f16(model: Model) -> QuantisedWeights:
    """Symmetric rounding in blocks of 32, with the embedding left as it is."""
    weights = quantise(model, QUICK)
    name = f"{weights.architecture.embedding}.weight"
    embedding = model.network.get_parameter(name).detach().cpu().numpy().copy()
    packed = {other: tensor for other, tensor in weights.packed.items() if other != name}
    return replace(weights, packed=packed, floats=weights.floats | {name: embedding})


def print_weights(results: dict[str, tuple[QuantisedWeights, Fidelity]], baseline: Fidelity) -> None:
    print("\n| Weights | MB | Text | Tokens | KL | Against plain | Same top token |")
    print("|---|---|---|---|---|---|---|")
    for name, (weights, fidelity) in results.items():
        for kind in ("chat", "human", "overall"):
            found = getattr(fidelity, kind)
            ratio = found.kl / getattr(baseline, kind).kl
            print(
                f"| {name} | {weights.nbytes / 1e6:.1f} | {kind} | {found.tokens} "
                f"| {found.kl:.4f} | {ratio:.2f} | {found.agreement:.1%} |"
            )
    print(f"\nLargest activation: {results['calibrated'][1].peak_activation:,.0f}\n", flush=True)


def print_lenses(raw_lens: LensQuality, tuned_lens: LensQuality, size: int) -> None:
    print("\n| Layer | Raw lens | Tuned lens |\n|---|---|---|")
    for level, (raw, tuned) in enumerate(zip(raw_lens.agreement, tuned_lens.agreement, strict=True)):
        print(f"| {level - 1 if level else 'embedding'} | {raw:.1%} | {tuned:.1%} |")
    raw, tuned = middle_third(raw_lens.agreement), middle_third(tuned_lens.agreement)
    print(
        f"\nThe middle third, {raw_lens.positions} tokens: raw {raw:.1%}, tuned {tuned:.1%}"
        f"{f' ({tuned / raw:.1f} times)' if raw else ''}, for {size / 1e6:.1f} MB"
    )


@contextmanager
def timed(stage: str) -> Iterator[None]:
    wall, processor = time.perf_counter(), time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(
        f"{stage}: {time.perf_counter() - wall:.0f} s ({time.process_time() - processor:.0f} s of CPU), "
        f"peak memory so far {peak:.1f} GB",
        flush=True,
    )


if __name__ == "__main__":
    with progress.shown():
        main()
