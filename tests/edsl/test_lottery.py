import csv
import json
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import steerscope as ss
from examples.lottery import design
from examples.lottery.findings import analyse, choose_strength
from examples.lottery.study import Study
from examples.lottery.trials import Trial, Trials
from steerscope import edsl
from tests.support.server import running_server

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REFIT = """
import sys
from edsl import Results
from steerscope import edsl
results = Results.load(sys.argv[1])
edsl.fit_probe(results, positive_answer={"choice": "Risky"}, split_by="scenario.prize").save(sys.argv[2])
assert "torch" not in sys.modules
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, hosted_service):
    """The small study, run as a user runs it. Its server has stopped."""
    folder = tmp_path_factory.mktemp("lottery")
    command = [sys.executable, "-m", "examples.lottery", "--small", "--model", MODEL, "--out", folder]
    subprocess.run(
        command, check=True, timeout=600, cwd=Path(__file__).parents[2], env=hosted_service.environment
    )
    assert hosted_service.requests == []
    return folder


def test_the_small_study_runs_every_stage_and_counts_every_answer(folder):
    findings = json.loads((folder / "findings.json").read_text())
    with (folder / "answers.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    stages = {"baseline", *design.SYSTEM_PROMPTS, "reasoning", "capture", "development", "probe", "random 1"}
    assert set(findings["statuses"]) == stages
    assert sum(sum(counts.values()) for counts in findings["statuses"].values()) == len(rows)
    assert not any(row["status"] == "failed" for row in rows)
    assert "Prize and order alone" in (folder / "report.md").read_text() and (folder / "curves.png").exists()

    def replies(**wanted):
        return [row["text"] for row in rows if all(row[key] == value for key, value in wanted.items())]

    assert replies(condition="probe", labels="usual", strength="0.0") == replies(condition="baseline")
    assert replies(condition="bold persona") != replies(condition="baseline")


def test_saved_results_fit_the_same_probe_in_a_new_process_with_the_server_off(folder, hosted_service):
    command = [sys.executable, "-c", REFIT, folder / "captured.json.gz", folder / "again.probe"]
    subprocess.run(command, check=True, timeout=120, env=hosted_service.environment)
    again, original = (ss.Probe.load(folder / name) for name in ("again.probe", "risk_choice.probe"))
    assert again.report == original.report
    np.testing.assert_allclose(again.weights, original.weights, atol=1e-6)


def test_deleting_one_capture_repeats_exactly_one_request(folder, tmp_path):
    next((folder / "artifacts").glob("*.capture")).unlink()
    with running_server(MODEL, tmp_path) as server:
        baseline = edsl.connect(server.url, artifacts=folder / "artifacts", **design.SAMPLING)
        answers = edsl.answers(Study(baseline, design.SMALL, folder).capture())
        assert sum(answer.record.replica == server.service.replica for answer in answers) == 1
    assert len(answers) == 64 and all(answer.capture_file.exists() for answer in answers)


def test_the_full_design_keeps_test_lotteries_unseen():
    captured = design.lotteries(design.FULL.development_prizes, design.FAMILIAR_WORDINGS)
    assert len({scenario["text"] for scenario in captured}) >= 200
    assert not set(design.FULL.development_prizes) & set(design.FULL.test_prizes)
    assert not set(design.FAMILIAR_WORDINGS) & set(design.NEW_WORDINGS)


def simulate(condition, push, strengths=(-1, 0, 1), exact=lambda strength: True):
    """Respondents whose chance of gambling moves by `push(labels)` at strength 1."""
    random, trials = np.random.default_rng(len(condition)), Trials()
    labellings = ["usual"] if condition.startswith("random") else design.LABELS
    for labels, strength, prize, first, _ in product(
        labellings, strengths, design.FULL.test_prizes, (True, False), range(6)
    ):
        chose = random.random() < 0.5 + strength * push(labels)
        status = "exact" if exact(strength) else "malformed"
        trials.append(Trial(condition, strength, labels, prize, 4, first, status, chose))
    return trials


@pytest.mark.parametrize(
    ("verdict", "push", "random_push"),
    [
        ("preference", lambda labels: 0.3, 0),
        ("word", lambda labels: {"usual": 0.3, "swapped": -0.3}.get(labels, 0), 0),
        ("fragile", lambda labels: -0.3 if labels == "gamble is A" else 0.3, 0),
        ("no effect", lambda labels: 0, 0),
        ("no effect", lambda labels: 0.2, -0.45),
    ],
)
def test_the_verdict_tells_a_preference_from_a_word_and_from_nothing(verdict, push, random_push):
    trials = Trials(simulate("probe", push) + simulate("random 1", lambda labels: random_push))
    assert analyse(trials, strength=1).verdict == verdict


def test_without_usable_answers_the_study_is_inconclusive():
    trials = simulate("probe", lambda labels: 0.3, exact=lambda strength: False)
    assert (
        analyse(trials, strength=1).verdict == analyse(trials, obstacle="No probe").verdict == "inconclusive"
    )


def test_a_strength_that_breaks_the_answers_is_not_chosen():
    strengths = (-2, -1, -0.1, 0, 0.1, 1, 2)
    trials = simulate("development", lambda labels: 0.2, strengths)
    broken = simulate("development", lambda labels: 0.2, strengths, exact=lambda strength: strength != 2)
    assert (choose_strength(trials), choose_strength(Trials(trials + broken))) == (2, 1)
