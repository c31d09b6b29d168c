import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

import steerscope as ss
from steerscope.core.vectors import with_length
from steerscope.model.text import ReplyText, Vocabulary
from tests.support.chat import ACCENTED_TOKENS, CASES, tokenizer_for
from tests.support.tiny import CHAT_TEMPLATE, make_tiny, train_tokenizer

CONVERSATION = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def with_template():
    trained = train_tokenizer(adds_start_token=True)
    return lambda template: Vocabulary(
        PreTrainedTokenizerFast(tokenizer_object=trained, chat_template=template), 9999
    )


@pytest.fixture(scope="module")
def sentencepiece():
    pieces = ["▁a", "▁", "a", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokenizer = Tokenizer(
        models.BPE({piece: i for i, piece in enumerate(pieces)}, [("▁", "a")], byte_fallback=True)
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    tokenizer.decoder = decoders.Sequence(steps)
    return Vocabulary(PreTrainedTokenizerFast(tokenizer_object=tokenizer), 9999)


def streamed(vocabulary, ids, stops=()):
    reply = ReplyText(vocabulary, stops)
    return [*(reply.push(token) for token in ids if not reply.stopped), reply.flush()]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text(st.characters(codec="utf-8")) | st.just("单发 🦩 ok"))
def test_streamed_pieces_join_to_the_exact_text(tiny_model, text):
    assert "".join(streamed(tiny_model.vocabulary, tiny_model.vocabulary.tokenize(text))) == text


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text("ab é", max_size=12), st.text("ab é", min_size=1, max_size=3))
def test_text_is_cut_at_the_first_stop_string(tiny_model, text, stop):
    pieces = streamed(tiny_model.vocabulary, tiny_model.vocabulary.tokenize(text), [stop])
    assert "".join(pieces) == text.split(stop)[0]


def test_a_reply_cut_inside_a_character_shows_none_of_it(tiny_model):
    ids = tiny_model.vocabulary.tokenize("a🦩")
    assert "".join(streamed(tiny_model.vocabulary, ids[:-1])) == "a"
    assert [tiny_model.label(token) for token in ids] == ["a", "<0xF0>", "<0x9F>", "<0xA6>", "<0xA9>"]


def test_sentencepiece_keeps_its_spaces_and_byte_tokens(sentencepiece):
    ids = sentencepiece.tokenize("a a🦩")
    assert "".join(streamed(sentencepiece, ids)) == " a a🦩"
    assert [sentencepiece.label(token) for token in ids[:3]] == [" a", " a", "<0xF0>"]


def test_there_is_one_start_token_when_template_and_tokenizer_both_add_it(with_template):
    vocabulary = with_template(CHAT_TEMPLATE)
    expected = vocabulary.tokenizer.apply_chat_template(CONVERSATION, add_generation_prompt=True)["input_ids"]
    assert vocabulary.encode(CONVERSATION) == expected
    assert expected[0] == 1 != expected[1]
    assert vocabulary.encode("Hi", raw=True) == [1, *vocabulary.tokenize("Hi")]


@pytest.mark.parametrize("case", CASES)
def test_messages_become_the_text_of_the_shared_fixtures(case):
    vocabulary = Vocabulary(tokenizer_for(case["template"]), 10**6)
    options = {"thinking": case["thinking"], "template_options": case["options"]}
    given = {name: value for name, value in options.items() if value}
    if "error" in case:
        with pytest.raises(ss.SteerscopeError, match=case["error"]):
            vocabulary.encode(case["messages"], **given)
    else:
        ids = vocabulary.encode(case["messages"], **given)
        assert ids == vocabulary.tokenize(case["text"]), vocabulary.tokenizer.decode(ids)


def test_added_tokens_keep_their_spelling():
    vocabulary = Vocabulary(tokenizer_for("plain"), 10**6)
    ids = vocabulary.tokenize("".join(ACCENTED_TOKENS))
    assert [vocabulary.label(token) for token in ids] == streamed(vocabulary, ids)[:-1] == ACCENTED_TOKENS


@pytest.mark.parametrize("ending", ["<|im_end|>", "<not special>"])
def test_a_reply_stops_at_the_templates_end_of_turn_though_no_config_names_it(tmp_path, ending):
    template = CHAT_TEMPLATE.replace("<|im_end|>", ending)
    make_tiny(tmp_path, chat_template=template, added_tokens=["<not special>"], eos_token_id=0)
    settings = tmp_path / "tokenizer_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"eos_token": "<|endoftext|>"}))
    model = ss.load(tmp_path, device="cpu")
    [end] = model.vocabulary.tokenize(ending)
    [reply] = model.complete([ss.Row(model.encode("Hi"), max_tokens=3, logit_bias={end: 100})])
    assert (reply.ids, reply.text, reply.finish) == ([end], "", "stop")
    assert model.end_ids == {0, end}


@pytest.fixture(scope="module")
def reasoning_model(tmp_path_factory):
    template = tokenizer_for("thinks_by_default").chat_template
    return ss.load(make_tiny(tmp_path_factory.mktemp("reasoning"), chat_template=template), device="cpu")


def test_pairs_are_fitted_after_the_empty_think_block(reasoning_model):
    pairs = [ss.Pair("Hi", "Yes, gladly!", "No."), ss.Pair("Hi", "Lovely.", "Dreadful.")]
    tokenize = reasoning_model.vocabulary.tokenize
    prompt = tokenize("[user]Hi<|im_end|>[assistant]<think></think>")

    def mean(reply):
        return reasoning_model.residuals([prompt + tokenize(reply)])[0][len(prompt) :, 2].mean(axis=0)

    difference = sum(mean(pair.positive) - mean(pair.negative) for pair in pairs)
    vector = reasoning_model.direction(pairs, layer=1).vectors[1]
    assert with_length(vector, 1) == pytest.approx(with_length(difference, 1), abs=1e-5)


@pytest.mark.parametrize(
    "asked",
    [
        {"thinking": True},
        {"template_options": {"enable_thinking": True}},
        {"chat_template_kwargs": {"enable_thinking": True}},
    ],
)
def test_every_method_that_takes_a_prompt_can_ask_for_thinking(reasoning_model, asked):
    model, text = reasoning_model, "[user]Hi<|im_end|>[assistant]"
    assert model.lens("Hi", **asked).prompt_ids == model.encode(text, raw=True) != model.encode("Hi")
    assert model.generate("Hi", max_tokens=8, **asked) == model.generate(text, max_tokens=8, raw=True)
    assert (model.capture("Hi", 1, **asked)[1] == model.capture(text, 1, raw=True)[1]).all()
    with pytest.raises(ss.SteerscopeError, match="need a chat template"):
        model.generate(text, raw=True, **asked)


def test_without_a_template_text_is_continued_and_messages_are_refused(with_template):
    vocabulary = with_template(None)
    assert vocabulary.encode("Hi") == vocabulary.encode("Hi", raw=True)
    with pytest.raises(ss.SteerscopeError, match="no chat template"):
        vocabulary.encode(CONVERSATION)


@pytest.mark.parametrize(
    ("prompt", "message"),
    [("", "empty"), ([], "list of"), ([{"role": "user"}], "list of"), (3, "list of"), ("\ud83e", "Unicode")],
)
def test_a_bad_prompt_is_explained(tiny_model, prompt, message):
    with pytest.raises(ss.SteerscopeError, match=message):
        tiny_model.encode(prompt)
