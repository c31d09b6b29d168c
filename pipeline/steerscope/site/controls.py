"""Sliders, example words and swaps in one form: how each steers, and what a reply must show of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

from steerscope.core import Direction, Intervention
from steerscope.evaluation import rules
from steerscope.evaluation.judges import Judge
from steerscope.evaluation.words import cases
from steerscope.site.config import SiteConfig, SliderConfig, SwapConfig
from steerscope.site.lenses import JACOBIAN
from steerscope.site.manifest import SliderSide, Words
from steerscope.site.shipped import ShippedModel
from steerscope.site.sliders import BuiltSlider, build_word_slider

# Where a slider that has no usable range is first recorded, as a share of its track.
UNTESTED_STOP = 0.6
# Tried after the site's own examples. They leave room for any topic.
WORD_PROMPTS = ("Tell me a short story.", "What should I do this weekend?")


@dataclass(frozen=True)
class Claim:
    """That a reply at `strength` shows a control at work."""

    strength: float
    prompts: list[str]
    """Those to try, in order."""
    is_seen: Callable[[str, str], bool]
    """Of a prompt and a reply's text."""
    key: object
    """Stands for `is_seen` among a stage's inputs."""
    must_answer: bool = True


@dataclass(frozen=True)
class Control:
    """Something that a visitor can touch before the model is downloaded."""

    kind: Literal["slider", "word", "swap"]
    name: str
    steer: Callable[[float], Intervention]
    key: object
    """Stands for `steer` among a stage's inputs."""
    claims: list[Claim]
    tracks: Sequence[tuple[float, float]] = ()
    """For each side, the end of its usable range and the end of its track."""
    direction: Direction | None = None
    other: str | None = None

    @property
    def title(self) -> str:
        """Its name in a sentence."""
        swap = f"the swap of {self.name} for {self.other}"
        return {"slider": f"the {self.name} slider", "word": f"the word {self.name}", "swap": swap}[self.kind]


def list_controls(
    config: SiteConfig, sliders: list[BuiltSlider], words: Words | None, shipped: ShippedModel
) -> list[Control]:
    """`sliders` are those of `config`, in its order. Without `words`, there are no words or swaps."""
    controls = [
        _slider("slider", table, slider, config.examples, shipped)
        for table, slider in zip(config.sliders, sliders, strict=True)
    ]
    if words:
        for word in words.examples:
            table = SliderConfig(name=word, word=word)
            controls.append(
                _slider("word", table, build_word_slider(table, words, shipped), config.examples, shipped)
            )
        controls += [_swap(swap, shipped) for swap in config.swaps]
    return controls


def _slider(
    kind: Literal["slider", "word"],
    table: SliderConfig,
    slider: BuiltSlider,
    examples: list[str],
    shipped: ShippedModel,
) -> Control:
    entry, direction, calibration = slider.entry, slider.direction, slider.calibration
    usable = dict(zip((-1, 1), entry.usable or (0.0, 0.0), strict=True))
    sides = {-1: (entry.low, table.low_example), 1: (entry.high, table.high_example)}
    judge = cache(partial(_judge, slider, shipped))
    claims, tracks = [], []
    for sign, (side, own) in sides.items():
        if not side.limit:
            continue
        strength, prompts = _first_stop(side, usable[sign]), [*filter(None, [own]), *examples]
        tracks.append((strength, side.limit))
        if entry.word:
            claims.append(Claim(strength, [*prompts, *WORD_PROMPTS], partial(_says, entry.word), entry.word))
        elif calibration and side.verdict == "works":
            tested, is_seen = calibration.sides[sign], partial(_is_judged, judge, sign)
            prompts += tested.sample_prompts  # the evidence page has published these already
            claims.append(Claim(strength, prompts, is_seen, calibration.key, tested.must_answer))
    key = [direction.steer(sign).digest for sign in sides]
    return Control(kind, entry.name, direction.steer, key, claims, tracks, direction)


def _swap(swap: SwapConfig, shipped: ShippedModel) -> Control:
    def steer(_: float) -> Intervention:
        return shipped.word(swap.word).swap(shipped.word(swap.to))

    answer = swap.answer or swap.to
    claim = Claim(1.0, [swap.prompt], lambda _, reply: rules.has_answer(reply, [answer]), answer)
    key = [swap.word, swap.to, shipped.lens_digests[JACOBIAN]]
    return Control("swap", swap.word, steer, key, [claim], other=swap.to)


def _first_stop(side: SliderSide, usable: float) -> float:
    return usable or side.coherent or round(side.limit * UNTESTED_STOP, 6)


def _judge(slider: BuiltSlider, shipped: ShippedModel) -> Judge | None:
    """The one that calibrated it. Some pairs can only be scored, and then no reply can be judged."""
    from steerscope.evaluation.pair_judge import fit_pair_judge

    assert slider.subject
    return slider.subject.given_judge or fit_pair_judge(shipped.model, slider.subject.pairs)


def _is_judged(get_judge: Callable[[], Judge | None], sign: int, prompt: str, reply: str) -> bool:
    judge = get_judge()
    return judge is not None and judge.labels([prompt], [reply])[0] == sign


def _says(word: str, _prompt: str, reply: str) -> bool:
    return cases.is_on_topic(reply, word)
