import asyncio
import shutil
import socket
import threading

import numpy as np
import pytest
from edsl import Agent, Cache, QuestionFreeText, QuestionMultipleChoice, Results, ScenarioList, Survey
from edsl.config import CONFIG

import steerscope as ss
from steerscope import edsl
from steerscope.edsl import jobs
from steerscope.edsl.statuses import status_of
from tests.server.clients import paused
from tests.support.server import running_server, wait_for
from tests.support.yardstick import random_direction

ECHO = QuestionFreeText(question_name="echo", question_text="Say {{ scenario.number }}")
CHOICE = QuestionMultipleChoice(
    question_name="choice", question_text="Safe or Risky?", question_options=["Safe", "Risky"]
)


@pytest.fixture(scope="module")
def server(tiny_model, tmp_path_factory, hosted_service):
    with running_server(tiny_model, tmp_path_factory.mktemp("served")) as running:
        yield running


@pytest.fixture(autouse=True)
def nothing_reaches_the_hosted_service(hosted_service):
    yield
    reached, hosted_service.requests = hosted_service.requests, []
    assert reached == []


@pytest.fixture
def baseline(server, tmp_path):
    return edsl.connect(f"{server.url}/v1/", artifacts=tmp_path / "artifacts", temperature=0, max_tokens=3)


def echoes(count):
    return ECHO.by(ScenarioList.from_list("number", range(count)))


def texts(results):
    return [answer.response["choices"][0]["message"]["content"] for answer in edsl.answers(results)]


def reply_ids(results):
    return [answer.response["id"] for answer in edsl.answers(results)]


def test_words_steer_a_survey_as_they_steer_python(baseline, tiny_model, tiny_jacobian):
    first, second = (tiny_model.word(text, tiny_jacobian) for text in ("Say", "class"))
    models = [*baseline.sweep(second, [2]), baseline.steer(first.swap(second))]
    answers = edsl.answers(edsl.run(echoes(1).by(models), cache=False))
    digests = {answer.response["steerscope"]["intervention"] for answer in answers}
    assert digests == {second.steer(2).digest, first.swap(second).digest}


def test_four_hundred_requests_at_once_are_neither_lost_nor_mixed_up(baseline, server, tiny_model):
    direction, strengths = random_direction(tiny_model), [-2, -1, 0, 1, 2]
    job, found = echoes(80).by(baseline.sweep(direction, strengths)), []
    asking = threading.Thread(target=lambda: found.append(edsl.run(job, cache=False)))
    with paused():
        asking.start()
        wait_for(lambda: server.service.batcher.open_rows == 400, timeout=50)
    asking.join()
    answers = edsl.answers(found[0])
    asked = [(f"Say {number}", direction.steer(strength)) for number in range(80) for strength in strengths]
    assert [(f"Say {a.column('scenario.number')}", a.intervention) for a in answers] == asked
    expected = tiny_model.generate(*zip(*asked, strict=True), max_tokens=3, repetition_penalty=1)
    assert texts(found[0]) == expected and len(set(expected)) > 100


def test_an_overloaded_server_is_waited_for(tiny_model, tmp_path):
    with running_server(tiny_model, tmp_path / "served", max_queued=4) as small:
        job = echoes(8).by(edsl.connect(small.url, artifacts=tmp_path, max_tokens=2))
        results = edsl.run(job, cache=False, max_concurrency=8)
    assert len(set(reply_ids(results))) == 8


def test_steering_leaves_the_baseline_and_its_cached_answers_alone(baseline, tiny_model):
    name, cache, direction = baseline.model, Cache(), random_direction(tiny_model)
    plain, zero, steered = (
        edsl.run(echoes(3).by(model), cache=cache) for model in (baseline, *baseline.sweep(direction, [0, 3]))
    )
    assert texts(plain) == texts(zero) != texts(steered)
    assert (baseline.model, baseline.condition.intervention.edits) == (name, ())
    assert edsl.answers(steered)[0].record.intervention == direction.steer(3).digest
    assert reply_ids(edsl.run(echoes(3).by(baseline), cache=cache)) == reply_ids(plain)


def test_a_sweep_takes_positions_and_its_answers_have_readings(baseline, tiny_model):
    direction = random_direction(tiny_model)
    sweep = baseline.under(readers={"along": direction}).sweep(direction, [0, 2], [-2, -1])
    for strength, answer in zip(
        [0, 2], edsl.answers(edsl.run(echoes(1).by(sweep), cache=False)), strict=True
    ):
        assert answer.intervention == direction.steer(strength, [-2, -1])
        row = ss.Row(tiny_model.encode("Say 0"), answer.intervention, 3, readers={"along": direction})
        expected = tiny_model.complete([row])[0].readings["along"]
        np.testing.assert_allclose(answer.readings["along"], expected, atol=1e-3)


def test_a_cache_that_the_job_was_given_is_the_one_used(baseline):
    cache = Cache()
    edsl.run(echoes(2).by(baseline).using(cache), capture=1)
    assert len(cache) == 2
    with pytest.raises(ss.SteerscopeError, match="cached answers"):
        edsl.run(echoes(2).by(baseline), fresh=True)


def test_a_seed_repeats_a_run_while_its_iterations_differ(baseline):
    def sample(**seed):
        return texts(edsl.run(echoes(1).by(baseline.using(temperature=1.5, **seed)), n=5, cache=False))

    assert sample(seed=1) == sample(seed=1) != sample(seed=2)
    assert len(set(sample(seed=1))) == 5 and sample() != sample()


def test_a_lost_or_damaged_capture_repeats_only_its_own_request(baseline, tiny_model):
    job, cache = echoes(3).by(baseline), Cache()
    first = edsl.run(job, capture=[0, 2], n=2, cache=cache)
    assert job.models[0] is baseline
    edsl.answers(first)[1].capture_file.unlink()
    edsl.answers(first)[4].capture_file.write_bytes(b"half")
    with pytest.raises(ss.SteerscopeError, match="run the job again"):
        edsl.captures(first)
    second = edsl.run(job, capture=[0, 2], n=2, cache=cache)
    assert np.flatnonzero(np.array(reply_ids(first)) != reply_ids(second)).tolist() == [1, 4]
    expected = tiny_model.capture([f"Say {number}" for number in (0, 0, 1, 1, 2, 2)], 2)
    np.testing.assert_allclose(edsl.captures(second)[2], expected[2], atol=1e-4)


def test_saved_results_find_their_files_in_a_folder_that_has_moved(baseline, tiny_model, tmp_path):
    steer = random_direction(tiny_model).steer(1)
    edsl.run(echoes(2).by(baseline.steer(steer)), capture=1, cache=False).save(str(tmp_path / "saved.json"))
    moved = shutil.move(baseline.artifacts.folder, tmp_path / "moved")
    results = Results.load(str(tmp_path / "saved.json"))
    assert edsl.answers(results, artifacts=moved)[0].intervention == steer
    assert len(edsl.captures(results, artifacts=moved)) == 2


def test_a_large_job_runs_in_parts_and_comes_back_whole(baseline, tiny_model, monkeypatch):
    agents = [Agent(traits={"age": age}) for age in (20, 70)]
    job = echoes(5).by(agents).by(baseline.sweep(random_direction(tiny_model), [0, 2]))
    columns = (
        "agent.agent_index",
        "scenario.scenario_index",
        "model.model_index",
        "agent.age",
        "answer.echo",
    )
    whole = edsl.run(job, n=2, cache=False).select(*columns).to_list()
    monkeypatch.setattr(jobs, "PART_REQUESTS", 12)
    assert edsl.run(job, n=2, cache=False).select(*columns).to_list() == whole
    assert len(whole) == 40


@pytest.mark.parametrize(
    ("narrow", "numbers"),
    [
        (lambda job: job.include_when("{{ scenario.number > 2 }}"), [3, 4]),
        (lambda job: job.assign([(0, 4, 0), (0, 1, 0)]), [4, 1]),
        (lambda job: job.then("filter", "number > 1").then("order_by", "number", reverse=True), [4, 3, 2]),
    ],
)
def test_a_job_that_parts_would_change_runs_whole(baseline, monkeypatch, narrow, numbers):
    monkeypatch.setattr(jobs, "PART_REQUESTS", 2)
    results = edsl.run(narrow(echoes(5).by(baseline).by(Agent())), cache=False)
    assert results.select("scenario.number").to_list() == numbers


def test_edsls_own_time_limit_does_not_end_a_request(baseline, monkeypatch):
    monkeypatch.setattr(CONFIG, "EDSL_API_TIMEOUT", "0.0001")
    assert len(texts(edsl.run(echoes(1).by(baseline), cache=False))) == 1


def test_malformed_failed_and_skipped_questions_are_told_apart(baseline):
    skipped = QuestionFreeText(question_name="skipped", question_text="Never asked")
    long = QuestionFreeText(question_name="long", question_text="word " * 3000)
    survey = Survey([skipped, CHOICE]).add_skip_rule(skipped, "True")
    assert [a.question for a in edsl.answers(edsl.run(survey.by(baseline), cache=Cache()))] == ["choice"]
    with pytest.warns(UserWarning, match="1 requests failed.*limit is 2047"):
        results = edsl.run(Survey([CHOICE, long]).by(baseline), cache=Cache())
    assert {a.question: a.status for a in edsl.answers(results)} == {"choice": "malformed", "long": "failed"}
    with pytest.raises(ss.SteerscopeError, match="1 × malformed"):
        edsl.fit_probe(results, {"choice": "Risky"})


def test_an_empty_reply_is_malformed_and_not_a_failed_request(baseline):
    [first] = texts(edsl.run(CHOICE.by(baseline), cache=False))
    [answer] = edsl.answers(edsl.run(CHOICE.by(baseline.using(stop=first[0])), cache=False))
    assert (answer.status, answer.value, answer.text or "") == ("malformed", None, "")


@pytest.mark.parametrize(
    ("text", "value", "status"),
    [
        ("Risky", "Risky", "exact"),
        (' "risky."\nBecause I feel lucky.', "Risky", "exact"),
        ("not Risky", "Risky", "repaired"),
        ("R", "Risky", "repaired"),
        ("Either", None, "malformed"),
        ("3.50", 3.5, "exact"),
        ('["a", "b"]', ["a", "b"], "exact"),
    ],
)
def test_a_repair_is_not_counted_as_an_exact_answer(text, value, status):
    assert status_of(CHOICE, value, text) == status


def test_edsls_own_run_is_stopped_before_it_uploads_the_survey(baseline, hosted_service):
    with pytest.raises(ss.SteerscopeError, match=r"steerscope\.edsl\.run"):
        CHOICE.by(baseline).run(cache=False, verbose=False)
    reached, hosted_service.requests = hosted_service.requests, []
    assert reached and not any(path == "/upload" or "Risky" in body for path, body in reached)


def test_a_job_can_still_be_saved_or_run_locally_by_edsl_itself(baseline):
    job = echoes(1).by(baseline)
    assert job.to_dict()["models"][0]["model"] == baseline.model
    local = job.run(
        cache=False, disable_remote_inference=True, disable_remote_cache=True, offload_execution=False
    )
    assert texts(local) == texts(edsl.run(job, cache=False))


def test_a_forgotten_name_is_registered_again(baseline, tiny_model, tmp_path):
    steered = baseline.steer(random_direction(tiny_model).steer(3))
    expected = texts(edsl.run(echoes(1).by(steered), cache=False))
    with running_server(tiny_model, tmp_path / "new") as restarted:
        steered.connection = edsl.connect(restarted.url).connection
        assert texts(edsl.run(echoes(1).by(steered), cache=False)) == expected


def test_it_works_inside_a_notebooks_event_loop_and_never_saves_the_key(server):
    async def cell():
        return edsl.connect(server.url, api_key="secret-key")

    model = asyncio.run(cell())
    assert model.model.startswith("steerscope-") and "secret-key" not in f"{model.to_dict()}{vars(model)}"


def test_mistakes_are_explained(baseline, padded_model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        mistakes = {
            "steerscope serve": lambda: edsl.connect(f"http://127.0.0.1:{closed.getsockname()[1]}"),
            "begins with http": lambda: edsl.connect("localhost:8000"),
            "no parameter max_new_tokens": lambda: baseline.using(max_new_tokens=3),
            "another model": lambda: baseline.steer(random_direction(padded_model).steer(1)),
            "no Steerscope model": lambda: edsl.run(echoes(1)),
            "no option seed": lambda: edsl.run(echoes(1).by(baseline), seed=1),
            "stay local": lambda: edsl.run(echoes(1).by(baseline), use_api_proxy=True),
            "no layer 9": lambda: edsl.run(echoes(1).by(baseline), capture=[9]),
            "no captures": lambda: edsl.captures(edsl.run(echoes(1).by(baseline), cache=False)),
        }
        for message, mistake in mistakes.items():
            with pytest.raises(ss.SteerscopeError, match=message):
                mistake()
