import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

import steerscope as ss
from steerscope.model.text import ReplyText, Vocabulary
from tests.support.tiny import CHAT_TEMPLATE, train_tokenizer

CONVERSATION = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
IGNORES_SYSTEM = CHAT_TEMPLATE.replace("in messages", "in messages if message.role != 'system'")
REFUSES_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('No') }}{% endif %}" + CHAT_TEMPLATE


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


@pytest.mark.parametrize("template", [IGNORES_SYSTEM, REFUSES_SYSTEM])
def test_a_system_message_reaches_a_template_with_no_system_role(with_template, template):
    vocabulary = with_template(template)
    assert vocabulary.encode(CONVERSATION) == vocabulary.encode("Be brief.\n\nHi")
    with pytest.raises(ss.SteerscopeError, match="no system role"):
        vocabulary.encode(CONVERSATION[:1])


def test_a_message_that_the_template_would_drop_is_an_error(with_template):
    vocabulary = with_template(CHAT_TEMPLATE.replace("in messages", "in messages if message.role != 'tool'"))
    with pytest.raises(ss.SteerscopeError, match="drop message 3"):
        vocabulary.encode([*CONVERSATION, {"role": "tool", "content": "42"}])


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
