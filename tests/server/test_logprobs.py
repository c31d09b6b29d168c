from hypothesis import given, settings
from hypothesis import strategies as st

from steerscope.core import Step
from steerscope.model.text import ReplyText
from steerscope.server.logprobs import LogprobAligner


def chunks(model, tokens, stops):
    text, aligner = ReplyText(model.vocabulary, stops), LogprobAligner(model)
    for number, token in enumerate(tokens, 1):
        step = Step(0, token, text.push(token), logprob=-number)
        if text.stopped or number == len(tokens):
            step.text, step.finish = step.text + text.flush(), "stop"
        yield aligner.push(step)
        if step.finish:
            return


def spelt(entries):
    return bytes(byte for entry in entries for byte in entry["bytes"]).decode(errors="ignore")


def test_a_token_waits_whole_and_one_that_the_stop_cuts_spells_what_is_shown(model):
    [the] = model.vocabulary.tokenize(" the")
    found = list(chunks(model, [the] * 3, ["e the!"]))
    assert [(text, len(entries)) for text, entries in found] == [("", 0), ("", 0), (" the the the", 3)]
    *_, (text, [entry]) = chunks(model, [the] * 3, ["e the"])
    assert (text, entry["token"], entry["logprob"]) == (" th", " th", -1)


@settings(deadline=None)
@given(data=st.data())
def test_entries_spell_any_text_of_split_characters_stray_bytes_and_special_tokens(model, data):
    tokenize = model.vocabulary.tokenize
    special = min(model.vocabulary.special_ids - model.end_ids)
    pieces = [*map(tokenize, (" the", "é", "語", "🙂")), tokenize("語")[:1], tokenize("語")[-1:], [special]]
    tokens = [token for piece in data.draw(st.lists(st.sampled_from(pieces), min_size=1)) for token in piece]
    stops = data.draw(st.lists(st.text(" theé語🙂", min_size=1, max_size=3), max_size=2))
    found = list(chunks(model, tokens, stops))
    assert [spelt(entries) for _, entries in found] == [text for text, _ in found]
    reply = ReplyText(model.vocabulary, stops)
    expected = "".join(reply.push(token) for token in tokens if not reply.stopped) + reply.flush()
    assert "".join(text for text, _ in found) == expected
    logprobs = [entry["logprob"] for _, entries in found for entry in entries]
    assert logprobs == list(range(-1, -1 - (len(logprobs) if reply.stopped else len(tokens)), -1))
