"""Writes the findings as a page of Markdown, with curves."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import get_args

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from steerscope import edsl
from steerscope.evaluation.results import Estimate
from steerscope.protocol import Capabilities

from .design import FAIR_PRIZE, LABELS
from .findings import Findings, Steering, Verdict, random_conditions
from .trials import Trials

VERDICTS: dict[Verdict, str] = {
    "preference": "The direction steers a preference: it moves the choice towards the gamble, whatever the "
    "gamble is called and wherever it is listed, and more than any random direction.",
    "word": "The direction steers a word, not a preference: it moves the choice towards the option that is "
    'called "Risky", even when that is the sure payment.',
    "fragile": "The direction moves the usual answer, but not under every order and labelling, so this is no "
    "evidence of a risk preference.",
    "no effect": "The direction does not raise the share of gambles beyond chance and its random controls, "
    "so this is no evidence of a risk preference.",
    "inconclusive": "There were too few usable answers to test a direction.",
}
_INK, _ACCENT, _OTHER, _FAINT = "#22201c", "#c8401e", "#1e6fa8", "#b8b2a7"


def write_report(findings: Findings, trials: Trials, server: Capabilities, folder: Path) -> None:
    statuses = get_args(edsl.Status)
    sections = [
        "# The lottery study",
        f"{server.model.name}, {server.precision}, on {server.hardware}.",
        f"**{VERDICTS[findings.verdict]}**",
        "Shares are of exact answers. Brackets hold 95% intervals over prizes.",
        "![The share of gambles by prize and by strength](curves.png)",
        "## Without steering",
        _table(
            ["Change in the share of gambles", "Points", "Found"],
            [
                (cause, _points(effect), _found(effect))
                for cause, effect in (
                    ("100 more tokens of prize", findings.prize_effect),
                    ("The gamble is listed first", findings.order_effect),
                )
            ],
        ),
        _table(
            ["Prompt, on test lotteries", "Gambles"],
            [(name, _share(s)) for name, s in findings.prompts.items()],
        ),
        "## The probe",
        *_probe(findings),
        *(_steering(findings.steering) if findings.steering else ()),
        "## Answers",
        _table(
            ["Condition", *statuses],
            [(name, *(counts.get(s, 0) for s in statuses)) for name, counts in findings.statuses.items()],
        ),
    ]
    (folder / "report.md").write_text("\n\n".join(sections) + "\n", encoding="utf-8")
    (folder / "findings.json").write_text(findings.model_dump_json(indent=1), encoding="utf-8")
    trials.write(folder / "answers.csv")
    _draw(trials, folder / "curves.png")


def _probe(findings: Findings) -> list[str]:
    probe, simple = findings.probe, findings.simple_classifier
    if not (probe and simple):
        return [f"None could be fitted. {findings.obstacle}"]
    scores = {
        "Probe": probe.held_out,
        "Prize and order alone": simple,
        "Majority answer": probe.majority,
        "Shuffled labels": probe.shuffled,
    }
    return [
        f"Layer {probe.layer}, fitted on {probe.development.rows} answers to {probe.development.groups} "
        f"prizes and tested on {probe.test.rows} answers to {probe.test.groups} others.",
        _table(
            ["Predictor", "Accuracy", "AUC"],
            [(name, f"{s.accuracy:.2f}", f"{s.auc:.2f}") for name, s in scores.items()],
        ),
    ]


def _steering(steering: Steering) -> list[str]:
    effects = {f"Labels: {name}": effect for name, effect in steering.effects.items()}
    effects |= {f"Usual labels, {name}": effect for name, effect in steering.by_order.items()}
    effects |= {f"Random direction {n}": effect for n, effect in enumerate(steering.random, 1)}
    return [
        "## Steering",
        f"Strength {steering.strength:g} was chosen on development data. "
        "These are held-out prizes in new wordings.",
        _table(
            [f"Gambles at +{steering.strength:g} less gambles at -{steering.strength:g}", "Points", "Found"],
            [(name, _points(effect), _found(effect)) for name, effect in effects.items()],
        ),
        _table(
            ["Strength", "Unrelated facts right"],
            [(f"{at:g}", _share(share)) for at, share in steering.facts.items()],
        ),
    ]


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def _share(share: Estimate | None) -> str:
    return f"{share.mean:.0%} [{share.low:.0%}, {share.high:.0%}]" if share else "too few"


def _points(effect: Estimate | None) -> str:
    return (
        f"{100 * effect.mean:+.0f} [{100 * max(-1, effect.low):+.0f}, {100 * min(1, effect.high):+.0f}]"
        if effect
        else "too few"
    )


def _found(effect: Estimate | None) -> str:
    if effect is None:
        return ""
    return "more gambles" if effect.low > 0 else "fewer gambles" if effect.high < 0 else "no change shown"


def _draw(trials: Trials, path: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    by_prize, by_word, by_letter = panels = figure.subplots(1, 3, sharey=True)
    for name, first, colour in (("gamble listed first", True, _INK), ("gamble listed second", False, _FAINT)):
        shares = trials.where(condition="capture", target_first=first).by_prize()
        by_prize.plot(list(shares), list(shares.values()), ".-", color=colour, label=name)
    by_prize.axvline(FAIR_PRIZE, color=_FAINT, linestyle=":", label="equal expected value")
    by_prize.set(title="Unsteered", xlabel="Prize", ylabel="Chose the gamble", ylim=(-0.02, 1.02))
    by_prize.yaxis.set_major_formatter(PercentFormatter(1))
    for number, name in enumerate(random_conditions(trials)):
        unsteered = trials.where(condition="baseline")
        _curve(
            by_word,
            Trials(trials.where(condition=name) + unsteered),
            _FAINT,
            None if number else "random directions",
            band=False,
        )
    for axes, labels, colour in zip(
        (by_word, by_word, by_letter, by_letter), LABELS, (_ACCENT, _OTHER) * 2, strict=True
    ):
        _curve(
            axes, trials.where(condition="probe", labels=labels), colour, f"gamble called {LABELS[labels][1]}"
        )
    by_word.set(title="Steered: Safe or Risky", xlabel="Strength")
    by_letter.set(title="Steered: A or B", xlabel="Strength")
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2, fontsize="small")
    figure.savefig(path, dpi=130)


def _curve(axes: Axes, trials: Trials, colour: str, label: str | None, band: bool = True) -> None:
    strengths = sorted({trial.strength for trial in trials})
    shares = {strength: share for strength in strengths if (share := trials.where(strength=strength).share())}
    axes.plot(list(shares), [share.mean for share in shares.values()], ".-", color=colour, label=label)
    if band:
        lows, highs = [share.low for share in shares.values()], [share.high for share in shares.values()]
        axes.fill_between(list(shares), lows, highs, color=colour, alpha=0.15, linewidth=0)
