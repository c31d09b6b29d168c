"""What becomes of a reply, through EDSL's real validators."""

import pytest
from edsl import (
    Cache,
    QuestionDemand,
    QuestionFreeText,
    QuestionLinearScale,
    QuestionList,
    QuestionMultipleChoice,
    QuestionNumerical,
    ScenarioList,
    Survey,
)

from steerscope import edsl
from steerscope.edsl.connection import Connection
from tests.support.server import running_server

CUT = "…"
ASKED = {"question_name": "q", "question_text": "<<{{ scenario.reply }}>>"}


@pytest.fixture(scope="module")
def baseline(tiny_model, tmp_path_factory, hosted_service):
    with running_server(tiny_model, tmp_path_factory.mktemp("served")) as server:
        yield edsl.connect(server.url, artifacts=tmp_path_factory.mktemp("kept"), temperature=0, max_tokens=2)


@pytest.fixture
def scripted(baseline, monkeypatch):
    """Replies with the text between << and >>, and is cut off if that ends in an ellipsis."""
    chat = Connection.chat

    async def answer(self, request):
        response = await chat(self, request)
        reply = request["messages"][-1]["content"].partition("<<")[2].partition(">>")[0]
        response["choices"][0]["message"]["content"] = reply.removesuffix(CUT)
        response["choices"][0]["finish_reason"] = "length" if reply.endswith(CUT) else "stop"
        return response

    monkeypatch.setattr(Connection, "chat", answer)
    return baseline


def check(model, question, expected):
    results = edsl.run(question.by(ScenarioList.from_list("reply", expected)).by(model), cache=Cache())
    found = edsl.answers(results)
    assert {a.column("scenario.reply"): (a.value, a.status) for a in found} == expected
    assert results.select("answer.q").to_list() == [a.value for a in found]
    assert results.select("generated_tokens.q_generated_tokens").to_list() == [a.text for a in found]
    assert [a.text for a in found] == [reply.removesuffix(CUT).strip() for reply in expected]


def malformed(*replies):
    return dict.fromkeys(replies, (None, "malformed"))


def test_a_number_is_read_with_its_sign_or_is_malformed(scripted):
    exact = {"-5": -5, "**-5**": -5, "−5": -5, "–5.": -5, "-$5": -5, "`-0.5`": -0.5, "minus 5": -5}
    exact |= {".5": 0.5, "1,000": 1000, "1e-3": 0.001, "+5": 5, "5\nI had 3 in mind.": 5}
    repaired = {"It is −5 degrees": -5, "I pick **-5**.": -5, "7 out of 10": 7, "Sure!\n-2": -2, "50%": 50}
    check(
        scripted,
        QuestionNumerical(**ASKED),
        {reply: (value, "exact") for reply, value in exact.items()}
        | {reply: (value, "repaired") for reply, value in repaired.items()}
        | malformed("- 5", "±5", "1/2", "2½", "5²", "3,5", "5-10", "5k", "2 million", "2*3", "five", "1e999"),
    )


def test_a_number_out_of_range_is_not_brought_into_it(scripted):
    question = QuestionNumerical(**ASKED, min_value=0, max_value=10)
    check(scripted, question, {"5": (5, "exact")} | malformed("-5", "−5", "50"))


def test_an_option_is_not_taken_for_another_number(scripted):
    choice = QuestionMultipleChoice(**ASKED, question_options=["1", "5"])
    check(scripted, choice, {"I say 5": ("5", "repaired")} | malformed("−5", "**-5**", "10", ".5"))
    scale = QuestionLinearScale(**ASKED, question_options=[-1, 0, 1], option_labels={-1: "Bad", 1: "Top 10"})
    by_label = {"Bad\nI waited 30 minutes.": (-1, "repaired"), "Top 10": (1, "repaired")}
    check(scripted, scale, {"-1": (-1, "exact")} | by_label | malformed("−1"))


def test_a_list_of_numbers_loses_no_sign(scripted):
    question = QuestionDemand(**ASKED, prices=[1, 2])
    check(scripted, question, malformed("−5 and 3"))


def test_a_later_question_is_given_the_number_that_was_written(scripted):
    later = QuestionFreeText(question_name="later", question_text="<<Got {{ q.answer }}>>")
    survey = Survey([QuestionNumerical(**ASKED, min_value=-5), later])
    job = survey.by(ScenarioList.from_list("reply", ["−5", "1/2", "-6"]))
    found = edsl.answers(edsl.run(job.by(scripted), cache=Cache()), "later")
    assert [answer.text for answer in found] == ["Got -5"]


def test_free_text_that_max_tokens_cut_off_is_marked(baseline):
    question = QuestionFreeText(question_name="q", question_text="Hello")
    [answer] = edsl.answers(edsl.run(question.by(baseline), cache=False))
    assert (answer.status, answer.cut_off, answer.value) == ("cut_off", True, answer.text)


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        (QuestionFreeText(**ASKED), {"Yes": ("Yes", "exact"), "Yes\nbut…": ("Yes\nbut", "cut_off")}),
        (QuestionNumerical(**ASKED), {"12…": (12, "cut_off"), "12\n…": (12, "exact")}),
        (
            QuestionMultipleChoice(**ASKED, question_options=["Risky", "Safe"]),
            {"Risky pays more, but…": ("Risky", "cut_off")},
        ),
        (QuestionList(**ASKED), {"[1, 2…": ([1, 2], "cut_off"), "[1, 2]\nSince…": ([1, 2], "exact")}),
        (
            QuestionMultipleChoice(**ASKED, question_options=["Yes", "No", "No idea"]),
            {"Yes…": ("Yes", "exact"), "No…": ("No", "cut_off"), "No\nSince…": ("No", "exact")},
        ),
    ],
    ids=lambda case: getattr(case, "question_type", ""),
)
def test_an_answer_is_cut_off_only_if_more_tokens_could_change_it(scripted, question, expected):
    check(scripted, question, expected)


def test_template_options_and_the_loop_guard_reach_the_server_and_the_caches_key(baseline, monkeypatch):
    chat, sent, cache = Connection.chat, [], Cache()
    monkeypatch.setattr(Connection, "chat", lambda self, request: sent.append(request) or chat(self, request))
    job = QuestionFreeText(question_name="q", question_text="Hello")
    asked = [{}, {"loop_guard": True}, {"chat_template_kwargs": {"enable_thinking": True}}]
    for parameters in asked:
        [answer] = edsl.answers(edsl.run(job.by(baseline.using(**parameters)), cache=cache))
        assert answer.status != "failed"
    assert [{k: r[k] for k in ("loop_guard", "chat_template_kwargs") if k in r} for r in sent] == asked
