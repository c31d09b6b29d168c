import numpy as np
import pytest

import steerscope as ss
from steerscope.backends.protocol import FEATURES
from steerscope.core import Forward, Reply
from tests.conformance import cases
from tests.conformance.regenerate import derived


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return cases.make_model(tmp_path_factory.mktemp("conformance"))


@pytest.fixture(scope="module", params=["plain", "packed"])
def model(request, folder):
    model = ss.load(folder, device="cpu", backend=request.param)
    assert model.backend.packs == (request.param == "packed")
    return model


def row(case):
    return ss.Row(
        case["ids"], cases.intervention(case), case["steps"], logprobs=3, readers=cases.readers(case)
    )


def check_reply(case, reply):
    top = [[logprob for _, logprob in step.top_logprobs] for step in reply.steps]
    assert reply.readings.keys() == case["readers"].keys()
    cases.check_steps(case["expected"], reply.ids, top, reply.readings)


def forward(case, **asked):
    ids = case["ids"] + case["expected"]["reply"][:-1]
    return Forward(ids, cases.intervention(case), prompt_length=len(case["ids"]), **asked)


def test_the_cases_cover_every_feature_and_are_the_oracles(folder):
    listed = cases.load_cases()
    assert {need for case in listed for need in case["needs"]} == FEATURES.keys()
    for case in listed:
        fresh, stored = derived(case, folder), case["expected"]
        assert (fresh["ids"], fresh["needs"]) == (case["ids"], case["needs"])
        cases.check_steps(fresh["expected"], stored["reply"], stored["top_logprobs"], tolerance=2e-6)


@cases.each_case()
def test_a_row_alone_generates_its_case(model, case):
    check_reply(case, model.complete([row(case)])[0])


def test_all_cases_generate_in_one_batch_and_again_from_its_prefix_cache(model):
    listed, batch = cases.load_cases(), model.batch()
    for order in (listed, listed[::-1]):
        steps = {batch.add(row(case), "an owner"): [] for case in order}
        while batch:
            for step in batch.step():
                steps[step.index].append(step)
        for case, own in zip(order, steps.values(), strict=True):
            check_reply(case, Reply(own))


def test_all_cases_are_scored_and_read_in_one_forward_call(model):
    listed = cases.load_cases()
    scores = [
        forward(case, positions=range(-case["steps"], 0), tokens=case["expected"]["top_ids"], logprobs=True)
        for case in listed
    ]
    reads = [case for case in listed if case["readers"]]
    readings = [forward(case, sites=[r.site for r in cases.readers(case).values()]) for case in reads]
    found = dict(model.forward(scores + readings))
    for index, case in enumerate(listed):
        np.testing.assert_allclose(
            found[index].logits, case["expected"]["top_logprobs"], atol=cases.TOLERANCE
        )
    for index, case in enumerate(reads, len(listed)):
        for column, (name, reader) in enumerate(cases.readers(case).items()):
            values = reader(found[index].activations[:, column])
            np.testing.assert_allclose(values, case["expected"]["readings"][name], atol=cases.TOLERANCE)


def test_chosen_logits_differ_as_the_log_probabilities_do(model):
    listed = cases.load_cases()
    requests = [forward(case, positions=[-1], tokens=case["expected"]["top_ids"][-1]) for case in listed]
    for index, output in model.forward(requests):
        expected = np.diff(listed[index]["expected"]["top_logprobs"][-1])
        np.testing.assert_allclose(np.diff(output.logits[0]), expected, atol=cases.TOLERANCE)
