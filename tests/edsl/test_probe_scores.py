import pytest
from edsl import Cache, QuestionFreeText

from steerscope import edsl
from steerscope.methods.probes import Probe
from tests.support.server import running_server

QUESTION = QuestionFreeText(question_name="q", question_text="Take 3 pears?")


@pytest.fixture(scope="module")
def sweep(tiny_model, tmp_path_factory, hosted_service):
    prompts = [f"Take {number} coins{'?' if number % 2 else '.'}" for number in range(16)]
    probe = Probe.fit(tiny_model.capture(prompts, [2]), [prompt.endswith("?") for prompt in prompts])
    folder = tmp_path_factory.mktemp("probed")
    with running_server(tiny_model, folder / "served") as server:
        baseline = edsl.connect(server.url, artifacts=folder, temperature=0, max_tokens=1)
        yield [baseline.steer(probe.steer(s)).under(probes={"question": probe}) for s in (-0.5, 0, 0.5)]


@pytest.mark.parametrize("capture", [None, 2])
def test_a_probes_score_follows_the_steering(sweep, capture):
    answers = edsl.answers(edsl.run(QUESTION.by(sweep), capture=capture, cache=Cache()))
    low, zero, high = (answer.record.choices[0].probe_scores["question"] for answer in answers)
    assert low < zero < high
