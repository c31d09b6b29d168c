import itertools
import math

import openai
import pytest
from pydantic import ValidationError

import steerscope
from steerscope.protocol import Condition
from steerscope.server.chat_request import ChatRequest
from tests.server.clients import Client, record
from tests.support.server import running_server
from tests.support.tiny import CHAT_TEMPLATE, make_tiny

JUNK = {f"key{number}": "x" for number in range(1000)}


def test_a_reply_is_what_python_generates_and_says_how_it_came_about(client, model):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello there"}]
    reply = client.chat(messages, model.identity.name, seed=5)

    expected = model.generate([messages], max_tokens=8, temperature=1, seed=5, repetition_penalty=1)
    assert [choice.message.content for choice in reply.choices] == expected
    assert (reply.model, reply.choices[0].finish_reason) == (client.baseline, "length")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (len(model.encode(messages)), 8)
    made = record(reply)
    assert (made.intervention, made.seed, made.weights, made.precision) == (
        None,
        5,
        model.identity,
        "float32",
    )
    assert made.hardware.startswith("cpu") and {"steerscope", "torch", "transformers"} <= set(made.versions)


@pytest.mark.parametrize("include_usage", [False, True])
def test_a_stream_adds_up_to_the_whole_reply(client, model, include_usage):
    options = {"seed": 1, "n": 3, "logprobs": True, "top_logprobs": 2, "max_completion_tokens": 30}
    whole = client.chat(**options)
    with client.openai.chat.completions.stream(
        model=client.baseline,
        messages=[{"role": "user", "content": "Hello there"}],
        stream_options={"include_usage": include_usage},
        **options,
    ) as stream:
        list(stream)
        streamed = stream.current_completion_snapshot

    def essence(reply):
        return [
            (c.message.role, c.message.content, c.finish_reason, [t.token for t in c.logprobs.content])
            for c in reply.choices
        ]

    assert essence(streamed) == essence(whole)
    assert streamed.usage == (whole.usage if include_usage else None)


def test_a_streams_last_chunk_has_the_record(client):
    *earlier, last = client.chat(stream=True, seed=3)
    assert record(last).seed == 3
    assert not any(chunk.model_extra for chunk in earlier)


def test_unseeded_requests_and_choices_draw_independently_and_can_be_repeated(client):
    replies = [client.chat(n=3, temperature=2) for _ in range(3)]
    texts = [choice.message.content for reply in replies for choice in reply.choices]
    assert len(set(texts)) == 9
    assert client.text(seed=record(replies[0]).choices[2].seed, temperature=2) == texts[2]


def test_a_stop_string_ends_the_reply_before_itself(client):
    text = client.text(seed=2, max_completion_tokens=20)
    stop = text[12:16]
    choice = client.chat(seed=2, max_completion_tokens=20, stop=stop).choices[0]
    assert (choice.message.content, choice.finish_reason) == (text[: text.index(stop)], "stop")


@pytest.mark.parametrize("ending", ["", "\0"], ids=["matches", "nearly matches"])
def test_logprob_entries_spell_each_chunks_text_around_a_stop_string(client, ending):
    def spelt(choice):
        return bytes(byte for entry in choice.logprobs.content for byte in entry.bytes).decode(
            errors="ignore"
        )

    options = {"seed": 2, "max_completion_tokens": 12, "logprobs": True}
    text = client.text(**options)
    for start, length in itertools.product(range(0, len(text) - 6, 2), (1, 6)):
        stop = text[start : start + length] + ending
        [whole] = client.chat(stop=stop, **options).choices
        assert spelt(whole) == whole.message.content == text.partition(stop)[0]
        _opening, *chunks = (chunk.choices[0] for chunk in client.chat(stop=stop, stream=True, **options))
        assert [spelt(chunk) for chunk in chunks] == [chunk.delta.content for chunk in chunks]
        assert "".join(chunk.delta.content for chunk in chunks) == whole.message.content


def test_logprobs_are_the_models_own(client, model):
    first = client.chat(temperature=0, logprobs=True, top_logprobs=3).choices[0].logprobs.content[0]
    lens = model.lens("Hello there")
    assert [top.token for top in first.top_logprobs] == lens.tokens[-1][:3]
    assert bytes(first.bytes) == model.token_bytes(int(lens.ids[-1][0]))
    assert math.exp(first.logprob) == pytest.approx(lens.probs[-1][0], rel=1e-4)


def test_biases_and_penalties_are_honoured(client, model):
    [token] = model.vocabulary.tokenize("a")
    assert client.text(logit_bias={token: 100}) == "a" * 8
    long = {"temperature": 0, "max_completion_tokens": 60}
    assert client.text(frequency_penalty=-2, **long) != client.text(**long)


def test_what_clients_send_by_habit_is_accepted(client):
    parts = [{"role": "user", "content": [{"type": "text", "text": "Hello there"}]}]
    habits = {"tools": [], "top_logprobs": None, "response_format": {"type": "text"}, "user": "me"}
    assert client.text(parts, seed=-1, **habits) == client.text(seed=-1)


@pytest.mark.parametrize(
    "hint",
    [
        {"prompt": [{"role": "user", "name": "ada", "content": "Hello there"}]},
        {"metadata": {"study": "pilot"}, "store": True},
        {"service_tier": "auto"},
        {"prompt_cache_key": "survey", "prompt_cache_retention": "24h"},
        {"safety_identifier": "ada"},
        {"parallel_tool_calls": False, "tool_choice": "auto"},
        {"prediction": {"type": "content", "content": "Hi"}},
        {"reasoning_effort": "none", "verbosity": "medium"},
    ],
    ids=lambda hint: next(iter(hint)),
)
def test_names_labels_and_hints_are_accepted_and_change_nothing(client, hint):
    assert client.text(seed=1, **hint) == client.text(seed=1)


def test_a_last_message_of_the_assistants_is_continued(client, model):
    messages = [{"role": "user", "content": "Hello there"}, {"role": "assistant", "content": "The class is"}]
    name = client.register(capture=steerscope.CaptureSpec(layers=[0], position="all"))
    read = client.capture(client.chat(messages, name))
    assert len(read) == len(model.encode("Hello there") + model.vocabulary.tokenize("The class is"))
    assert "".join(read.tokens).endswith("assistant\nThe class is")


def test_thinking_is_off_unless_the_template_is_asked_for_it(tmp_path):
    template = (
        CHAT_TEMPLATE + "{{ '<think></think>' if enable_thinking is false }}{{ mood }}{{ messages[0].name }}"
    )
    with running_server(make_tiny(tmp_path / "model", chat_template=template), tmp_path) as server:
        reasoner = Client(server.url)
        name = reasoner.register(capture=steerscope.CaptureSpec(layers=[0], position="all"))
        options = {"enable_thinking": True, "mood": "Gladly, "}
        messages = [{"role": "user", "name": "Ada", "content": "Hi"}]
        asked = reasoner.chat(messages, name, extra_body={"chat_template_kwargs": options})
        assert "".join(reasoner.capture(asked).tokens).endswith("assistant\nGladly, Ada")
        assert "".join(reasoner.capture(reasoner.chat("Hi", name)).tokens).endswith("\n<think></think>")
    assert record(asked).chat_template_kwargs == options


def test_the_loop_guard_is_off_unless_asked_for(client, model):
    [token] = model.vocabulary.tokenize("a")
    looping = {"logit_bias": {token: 100}, "max_completion_tokens": 40, "temperature": 0}
    assert client.text(extra_body={"loop_guard": True}, **looping) != client.text(**looping) == "a" * 40


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"reasoning_effort": "high"}, "reasoning_effort"),
        ({"extra_body": {"top_k": 5}}, "top_k"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"extra_body": {"chat_template_kwargs": {"tokenize": True}}}, "tokenize is a reserved name"),
        ({"extra_body": {"chat_template_kwargs": {"documents": "x" * 2**20}}}, "characters"),
        ({"temperature": 3}, "temperature"),
        ({"n": 129}, "128"),
        ({"top_logprobs": 2}, "needs logprobs"),
        ({"n": 128, "logprobs": True, "top_logprobs": 20, "max_completion_tokens": 200}, "195 tokens"),
        ({"max_tokens": 9}, "disagree"),
        ({"logit_bias": {10**6: 1}}, "logit_bias"),
        ({"prompt": [{"role": "user", "content": [{"type": "image_url"}]}]}, "content.0.type"),
        ({"prompt": [{"role": "tool", "content": "4"}]}, "role"),
        ({"prompt": "x" * 2**20}, "characters"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(client, options, named):
    with pytest.raises(openai.BadRequestError) as refusal:
        client.chat(**options)
    assert named in refusal.value.body["message"]
    assert refusal.value.type == "invalid_request_error"


@pytest.mark.parametrize(
    "body", [b"{", b"[]", b"[" * 100_000, b"\xff", rb'{"model": "\ud800", "messages": []}'], ids=range(5)
)
def test_a_malformed_body_gets_an_error_in_openais_shape(client, body):
    answer = client.http.post(
        "/v1/chat/completions", content=body, headers={"Content-Type": "application/json"}
    )
    assert (answer.status_code, set(answer.json()["error"])) == (400, {"message", "type", "param", "code"})


@pytest.mark.parametrize(
    ("shape", "body"),
    [
        (ChatRequest, {"model": "m", "messages": [{"role": "user", "content": [0] * 100_000}]}),
        (ChatRequest, {"model": "m", "messages": [{"role": "user", "content": [0] * 100}] * 100}),
        (Condition, {"intervention": {"edits": [0] * 100_000}}),
        (Condition, {"capture": {"layers": ["first"] * 100_000}}),
        (ChatRequest, {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "logit_bias": JUNK}),
        (Condition, {"probes": dict.fromkeys(JUNK, 0)}),
        (Condition, {"features": [0] * 64}),
    ],
)
def test_a_long_list_of_mistakes_is_refused_at_the_first(shape, body):
    with pytest.raises(ValidationError) as refusal:
        shape.model_validate(body)
    assert refusal.value.error_count() <= 2


@pytest.mark.parametrize(
    ("path", "body", "said"),
    [
        ("chat/completions", dict.fromkeys(range(100_000), 1), "100,000 keys"),
        ("models", {"intervention": {"model": dict.fromkeys(range(100_000), 1)}}, "100,000 keys"),
        ("models", {"k" * 100_000: 1}, "does not support `kkk"),
    ],
    ids=["many", "nested", "long"],
)
def test_very_many_or_long_keys_get_a_short_refusal(client, path, body, said):
    answer = client.http.post(f"/v1/{path}", json=body)
    assert answer.status_code == 400 and said in answer.text and len(answer.text) < 1000


def test_a_prompt_at_the_limit_ends_with_length_and_one_over_it_is_refused(client, model):
    fitting = "~" * (model.context_length - len(model.encode("~")))
    assert len(model.encode(fitting)) == model.context_length - 1
    reply = client.chat(fitting)
    assert (reply.choices[0].finish_reason, reply.usage.completion_tokens) == ("length", 1)
    with pytest.raises(openai.BadRequestError, match=f"{model.context_length} .*{model.context_length - 1}"):
        client.chat(fitting + "~")


def test_the_api_describes_itself(client):
    assert "/v1/chat/completions" in client.http.get("/openapi.json").json()["paths"]
    assert client.http.get("/docs").is_success
    assert client.http.get("/v1/embeddings").json()["error"]["message"] == "Not Found"
