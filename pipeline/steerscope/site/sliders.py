"""From a [[slider]] table to its calibration, its vectors and its entry in the manifest."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from steerscope import progress
from steerscope.core import Direction
from steerscope.endpoint import Endpoint
from steerscope.errors import SteerscopeError
from steerscope.evaluation import (
    Calibration,
    ClassifierJudge,
    FunctionJudge,
    RubricJudge,
    Side,
    Subject,
    calibration_key,
    find_calibration,
    save_calibration,
)
from steerscope.evaluation.check import Check, check_calibrations
from steerscope.evaluation.effort import Effort
from steerscope.evaluation.judges import Judge
from steerscope.evaluation.splits import split_prompts
from steerscope.export.assets import Asset, write_asset
from steerscope.families import describe
from steerscope.methods.pairs import check_pairs, read_pairs, read_prompts
from steerscope.methods.sources import read_direction
from steerscope.methods.transferring import finish_transfer, residual_norms
from steerscope.model.checkpoint import Checkpoint
from steerscope.site.cache import Stage, run_stage
from steerscope.site.config import JudgeConfig, SliderConfig, blaming
from steerscope.site.evidence import evidence_url
from steerscope.site.lenses import JACOBIAN
from steerscope.site.manifest import Slider, SliderSide, Verdict, Words
from steerscope.site.shipped import ShippedModel
from steerscope.source import code_digest

# How far the track of an uncalibrated slider runs, as a share of the residual's length.
UNCALIBRATED_REACH = 0.6

# A calibrated slider's other layers are untested, so the means of this many pairs are enough for them.
OTHER_LAYERS_PAIRS = 64

_DIRECTION_FILE = "direction.safetensors"


class Vectors(BaseModel):
    asset: Asset
    low_asset: Asset | None
    uncalibrated_limit: float | None
    """For an imported direction, whose length is its own."""


@dataclass(frozen=True)
class BuiltSlider:
    """A slider with its entry in the manifest, and the stage that holds its files."""

    subject: Subject | None
    """A word has none."""
    entry: Slider
    direction: Direction
    calibration: Calibration | None
    stage: Stage[Vectors]


def read_subject(slider: SliderConfig, checkpoint: Checkpoint) -> Subject:
    """Reads and checks every file that the slider names. Only a direction needs the weights downloaded."""
    place, layers = f"The slider {slider.name!r}", describe(checkpoint.config).layers
    with blaming(f"{place}, `layer`"):
        if slider.layer is not None and slider.layer >= layers:
            raise SteerscopeError(
                f"There is no layer {slider.layer}: the model has layers 0 to {layers - 1}."
            )
    with blaming(f"{place}, `prompts`"):
        prompts = read_prompts(slider.prompts) if slider.prompts else []
    if slider.is_builtin:
        subject = Subject.builtin(slider.name, slider.layer, prompts)
    else:
        with blaming(f"{place}, `pairs`"):
            if pairs := read_pairs(slider.pairs) if slider.pairs else []:
                check_pairs(pairs)
        with blaming(f"{place}, `direction`"):
            options = (slider.feature, slider.layer, slider.transfer)
            direction = (
                read_direction(slider.direction, checkpoint.identity, *options) if slider.direction else None
            )
        subject = Subject(slider.name, pairs, direction, slider.layer, prompts)
    with blaming(f"{place}, `{'prompts' if prompts else 'pairs'}`"):
        split_prompts(subject)
    with blaming(f"{place}, `judge`"):
        judge = _judge(slider.judge) if slider.judge else None
    low, high = slider.low or subject.low, slider.high or subject.high
    return replace(subject, name=slider.name, low=low, high=high, method=slider.method, judge=judge)


def _judge(config: JudgeConfig) -> Judge:
    if config.function:
        return FunctionJudge.from_file(*config.function)
    if config.classifier and config.high:
        return ClassifierJudge(config.classifier, config.high, config.low, config.revision)
    assert config.rubric and config.endpoint
    return RubricJudge(config.rubric, Endpoint(config.endpoint, config.model, config.key_env))


def stored_calibration(subject: Subject, shipped: ShippedModel, folder: Path) -> Calibration | None:
    """The one in `folder` or in the package that fits this slider, model and code, if any does."""
    calibration = find_calibration(_key(subject, shipped), folder)
    return calibration and calibration.model_copy(update={"name": subject.name})


def measure_calibration(subject: Subject, shipped: ShippedModel, folder: Path, effort: Effort) -> Calibration:
    """Calibrates the slider on the shipped weights, and saves the result in `folder`."""
    from steerscope.evaluation.calibrate import calibrate

    key, model = _key(subject, shipped), shipped.model
    if subject.direction:
        subject = replace(subject, direction=finish_transfer(subject.direction, lambda: model))
    progress.say(f"Calibrating the {subject.name} slider. On a CPU this takes minutes; --quick skips it.")
    with blaming(f"The slider {subject.name!r}"):
        calibration = calibrate(model, subject, key=key, weights=shipped.digest, effort=effort)
    progress.say(f"Wrote {save_calibration(calibration, folder)}. Commit it, and no build measures it again.")
    # Rounded as in the file, so that the next build is the same as this one.
    return Calibration.model_validate_json(calibration.model_dump_json())


def build_slider(subject: Subject, calibration: Calibration | None, shipped: ShippedModel) -> BuiltSlider:
    """Without a `calibration`, it is marked as uncalibrated."""
    stage = _vectors_stage(subject, calibration.direction if calibration else None, shipped)
    direction = Direction.load(stage.folder / _DIRECTION_FILE)
    if calibration:
        layers, usable = calibration.layers, calibration.usable
        low, high = _side(subject.low, calibration.low), _side(subject.high, calibration.high)
    else:
        fitted_layer = subject.steered_layer(shipped.checkpoint.identity.layers)
        layers, usable = direction.layers if subject.direction else [fitted_layer], None
        limit = stage.value.uncalibrated_limit or UNCALIBRATED_REACH
        low = SliderSide(label=subject.low, verdict="uncalibrated", limit=-limit, coherent=None)
        high = SliderSide(label=subject.high, verdict="uncalibrated", limit=limit, coherent=None)
    entry = Slider(
        name=subject.name,
        layers=layers,
        usable=usable,
        low=low,
        high=high,
        vectors=stage.value.asset,
        low_vectors=stage.value.low_asset,
        vector_layers=direction.layers,
        evidence=evidence_url(subject.name) if calibration else None,
    )
    return BuiltSlider(subject, entry, direction.at(*layers), calibration, stage)


def build_word_slider(slider: SliderConfig, words: Words, shipped: ShippedModel) -> BuiltSlider:
    """The `slider` with a `word`. Its range is that of all `words`, and its track starts at zero."""

    def make(folder: Path) -> Vectors:
        direction = shipped.word(word)
        direction.save(folder / _DIRECTION_FILE)
        return Vectors(asset=_write(direction, folder), low_asset=None, uncalibrated_limit=None)

    word = slider.word or slider.name
    stage = run_stage("slider", [shipped.key, shipped.lens_digests[JACOBIAN], word, _code()], Vectors, make)
    verdict: Verdict = "works" if words.usable else "inconclusive" if words.evidence else "uncalibrated"
    entry = Slider(
        name=slider.name,
        word=word,
        layers=words.layers,
        usable=words.usable,
        low=SliderSide(label=slider.low or "none", verdict="uncalibrated", limit=0, coherent=None),
        high=SliderSide(
            label=slider.high or word, verdict=verdict, limit=words.limit, coherent=words.coherent
        ),
        vectors=stage.value.asset,
        vector_layers=words.layers,
        evidence=words.evidence,
    )
    return BuiltSlider(None, entry, Direction.load(stage.folder / _DIRECTION_FILE), None, stage)


def check_sliders(sliders: list[BuiltSlider], shipped: ShippedModel) -> Check | None:
    """Tries every calibration on this build's weights."""
    calibrated = {
        s.entry.name: (s.subject, s.calibration, s.direction) for s in sliders if s.subject and s.calibration
    }
    if not calibrated:
        return None
    measured = [(calibration, direction.to_bytes()) for _, calibration, direction in calibrated.values()]
    return run_stage(
        "check",
        [shipped.key, measured, code_digest("evaluation")],
        Check,
        lambda _: check_calibrations(shipped.model, calibrated),
        "Checked the calibrations on these weights",
    ).value


def checked_entry(entry: Slider, check: Check | None) -> Slider:
    """Without the verdict "works" on a side that did not hold on this build's weights."""

    def checked(side: SliderSide, sign: int) -> SliderSide:
        found = check.sides.get(entry.name, {}).get(sign) if check else None
        doubted = found and not found.holds and side.verdict == "works"
        return side.model_copy(update={"verdict": "inconclusive"}) if doubted else side

    return entry.model_copy(update={"low": checked(entry.low, -1), "high": checked(entry.high, 1)})


def _key(subject: Subject, shipped: ShippedModel) -> str:
    """The same weights under another chat template or config give other replies."""
    checkpoint = f"{shipped.checkpoint.fingerprint}/{shipped.checkpoint.settings_digest}"
    return calibration_key(subject, checkpoint, shipped.settings.model_dump())


def _side(label: str, side: Side) -> SliderSide:
    return SliderSide(label=label, verdict=side.verdict, limit=side.limit, coherent=side.coherent)


def _vectors_stage(subject: Subject, tested: Direction | None, shipped: ShippedModel) -> Stage[Vectors]:
    """Pairs give their means at every layer, so that a visitor can move the slider to another. At its own
    layer, the slider has the very vectors that were tested."""

    def make(folder: Path) -> Vectors:
        if subject.direction:
            direction = finish_transfer(subject.direction, lambda: shipped.model)
        else:
            stride = -(-len(subject.pairs) // OTHER_LAYERS_PAIRS) if tested else 1
            direction = shipped.model.directions(subject.pairs[::stride])
        if tested:
            vectors = {**direction.vectors, **tested.vectors}
            direction = replace(direction, vectors=vectors, low_vectors=tested.low_vectors, raw_vectors={})
        direction.save(folder / _DIRECTION_FILE)
        low = direction.side(-1).at(*(tested or direction).layers)
        return Vectors(
            asset=_write(direction, folder),
            low_asset=_write(low, folder) if direction.low_vectors else None,
            uncalibrated_limit=_limit(direction, shipped) if subject.direction else None,
        )

    source = subject.direction.to_bytes() if subject.direction else list(subject.pairs)
    inputs = [shipped.key, source, tested and tested.to_bytes(), _code()]
    return run_stage("slider", inputs, Vectors, make, f"Made the {subject.name} slider's vectors")


def _code() -> str:
    return code_digest("site/sliders.py", "export/assets.py")


def _write(direction: Direction, folder: Path) -> Asset:
    return write_asset(np.stack(list(direction.vectors.values())).astype("<f4").tobytes(), folder / "public")


def _limit(direction: Direction, shipped: ShippedModel) -> float:
    """The strength at which its layers together push as hard as a fitted slider does at its end."""
    norms = residual_norms(shipped.model, direction.layers)
    push = sum(np.linalg.norm(vector) / norms[layer] for layer, vector in direction.vectors.items())
    return float(f"{UNCALIBRATED_REACH / push:.2g}")
