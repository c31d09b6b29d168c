"""The browser's chat template, tokenizer and streamed text, against transformers and the Python package."""

import json
import random
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from steerscope.model.text import ReplyText, Vocabulary
from steerscope.site.network import describe_tokenizer
from tests.support.browser import new_visitor
from tests.support.chat import ACCENTED_TOKENS, CASES, REASONING_MODEL, tokenizer_for
from tests.support.hosts import serve
from tests.support.tiny import CHAT_TEMPLATE, train_tokenizer

WEB = Path(__file__).parents[2] / "web"
TEXTS = [
    "What is the capital of France?",
    "单发 🦩 naïve café, 12345.678 and 👩‍👩‍👧",
    "  two  spaces,\ta tab\r\n\nand a line  ",
    "It's I'LL \u00a0<b>&amp;</b> {{ braces }} \ufffd",
]
CONVERSATIONS = [[{"role": "user", "content": text}] for text in TEXTS] + [
    [
        {"role": "system", "content": "Answer as a pirate."},
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "Arr."},
        {"role": "user", "content": "Again?"},
    ]
]

OPEN = """async ([settings, definition]) => {
  const { Text } = await import("./text.js");
  globalThis.text = new Text(settings, new TextEncoder().encode(definition));
}"""
ENCODE = """(prompt) => {
  try { return text.encode(prompt); } catch ({ code, message }) { return { code, message }; }
}"""
STREAM = "(ids) => { const stream = text.stream(); return ids.map((id) => stream.push(id)); }"


def with_start_token():
    """Both the template and the tokenizer add one."""
    return PreTrainedTokenizerFast(
        tokenizer_object=train_tokenizer(adds_start_token=True),
        bos_token="<|im_start|>",
        chat_template="{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}",
    )


def with_byte_fallback():
    """Shaped like Llama 2's: ▁ for a space, and a token for each byte of an unknown character."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    first_tokens = ["<s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=330, special_tokens=first_tokens, show_progress=False)
    tokenizer.train_from_iterator([TEXTS[0], "the user and the assistant spell a line"], trainer)
    definition = json.loads(tokenizer.to_str())
    definition["model"]["byte_fallback"] = True
    del definition["added_tokens"][1:]
    tokenizer = Tokenizer.from_str(json.dumps(definition))
    tokenizer.add_tokens(["▁kuća"])
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    )
    template = "{{ bos_token }}" + CHAT_TEMPLATE
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", chat_template=template)


def smollm2():
    return AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    bundle = ["src/engine/text/index.ts", "--bundle", "--format=esm", f"--outfile={folder}/text.js"]
    subprocess.run([WEB / "node_modules/.bin/esbuild", *bundle], cwd=WEB, check=True)
    with serve(folder) as served:
        yield served


@pytest.fixture(scope="module")
def visitor(browser):
    with new_visitor(browser) as context:
        yield context


def open_text(visitor, host, tokenizer):
    with TemporaryDirectory() as folder:
        settings = describe_tokenizer(Vocabulary(tokenizer, len(tokenizer)), [], Path(folder))
    page = visitor.new_page()
    page.goto(host.blank_url)
    page.evaluate(OPEN, [settings.model_dump(mode="json"), tokenizer.backend_tokenizer.to_str()])
    return page


@pytest.fixture(scope="module")
def text_for(visitor, host):
    return cache(lambda template: open_text(visitor, host, tokenizer_for(template)))


@pytest.fixture(scope="module", params=[with_start_token, with_byte_fallback, smollm2])
def tokenizer(request):
    return request.param()


@pytest.fixture(scope="module")
def text(visitor, host, tokenizer):
    return open_text(visitor, host, tokenizer)


def test_messages_give_the_ids_of_apply_chat_template(text, tokenizer):
    for messages in CONVERSATIONS:
        expected = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        assert text.evaluate(ENCODE, {"messages": messages}) == expected
        assert expected[:2].count(tokenizer.bos_token_id) == 1


def test_raw_text_gives_the_tokenizers_ids(text, tokenizer):
    for sample in TEXTS:
        assert text.evaluate(ENCODE, {"text": sample}) == tokenizer(sample).input_ids
        bare = tokenizer(sample, add_special_tokens=False).input_ids
        assert text.evaluate("(sample) => text.tokenize(sample)", sample) == bare


def test_streamed_pieces_join_to_the_exact_text(text, tokenizer):
    for sample in TEXTS:
        ids = [*tokenizer(f" {sample}", add_special_tokens=False).input_ids, tokenizer.bos_token_id]
        assert "".join(text.evaluate(STREAM, ids)) == f" {sample}"


def test_any_ids_stream_as_they_do_in_python(text, tokenizer):
    ids = random.Random(0).choices(range(330), k=3000)
    reply = ReplyText(Vocabulary(tokenizer, len(tokenizer)))
    assert text.evaluate(STREAM, ids) == [reply.push(token) for token in ids]


def test_labels_are_those_of_python_and_show_stray_bytes(text, tokenizer):
    labels = json.loads(text.evaluate("JSON.stringify(text.labels())"))
    vocabulary = Vocabulary(tokenizer, len(tokenizer))
    assert labels == [vocabulary.label(token) for token in range(len(tokenizer))]
    assert "<0xF0>" in labels


@pytest.mark.parametrize("case", CASES)
def test_messages_become_the_text_of_the_shared_fixtures(text_for, case):
    prompt = {"messages": case["messages"], "thinking": case["thinking"], "templateOptions": case["options"]}
    found = text_for(case["template"]).evaluate(ENCODE, {name: v for name, v in prompt.items() if v})
    if "error" in case:
        assert found["code"] == "bad-input" and case["error"] in found["message"]
    else:
        assert found == tokenizer_for(case["template"])(case["text"], add_special_tokens=False).input_ids


@pytest.mark.parametrize("now", ["2026-03-01T00:30:00Z", "2031-12-31T23:30:00Z"])
@pytest.mark.parametrize(("locale", "zone"), [("de-DE", "Europe/Berlin"), ("ar-EG", "Pacific/Honolulu")])
def test_a_dated_template_gives_pythons_ids_on_any_day_in_any_locale(browser, host, now, locale, zone):
    tokenizer = tokenizer_for(REASONING_MODEL)
    with new_visitor(browser, locale=locale, timezone_id=zone) as visitor:
        visitor.clock.set_fixed_time(now)
        page = open_text(visitor, host, tokenizer)
        assert page.evaluate("[new Date().toISOString().slice(0, 19), navigator.language]") == [
            now[:19],
            locale,
        ]
        ids = page.evaluate(ENCODE, {"messages": CONVERSATIONS[0]})
    assert ids == Vocabulary(tokenizer, len(tokenizer)).encode(CONVERSATIONS[0])


def test_added_tokens_keep_their_spelling(text_for):
    text = text_for("plain")
    ids = text.evaluate("(sample) => text.tokenize(sample)", "".join(ACCENTED_TOKENS))
    labels = text.evaluate("(ids) => ids.map((id) => text.labels()[id])", ids)
    assert labels == text.evaluate(STREAM, ids) == ACCENTED_TOKENS


def test_without_a_template_messages_are_refused(visitor, host):
    tokenizer = with_byte_fallback()
    tokenizer.chat_template = None
    refusal = open_text(visitor, host, tokenizer).evaluate(ENCODE, {"messages": CONVERSATIONS[0]})
    assert refusal["code"] == "bad-input" and "no chat template" in refusal["message"]


def test_bad_prompts_are_refused_with_their_cause(text_for):
    text = text_for("plain")
    for prompt, words in [
        ({}, "exactly one"),
        ({"text": "a", "promptIds": [1]}, "exactly one"),
        ({"messages": []}, "at least one"),
        ({"messages": [{"role": "user"}]}, "messages[0]"),
        ({"messages": CONVERSATIONS[0], "thinking": "yes"}, 'thinking is "yes"'),
        ({"messages": CONVERSATIONS[0], "templateOptions": []}, "must map names to values"),
        ({"text": "a", "thinking": True}, "need a chat template"),
        ({"text": 3}, "not number"),
        ({"promptIds": []}, "empty"),
        ({"promptIds": [1, 99999]}, "promptIds[1] is 99999"),
        ({"text": "a" * 200_001}, "200001 characters, and the limit is 200000"),
    ]:
        assert words in text.evaluate(ENCODE, prompt)["message"]
