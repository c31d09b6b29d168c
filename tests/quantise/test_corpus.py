import numpy as np
import pytest

from steerscope.api import load
from steerscope.errors import SteerscopeError
from steerscope.quantise import QUICK, gather_corpus, read_calibration_text
from steerscope.quantise.passages import split_passages
from tests.support.tiny import make_tiny

LOG = "\n\n".join(f"Day {day}: the wind turned, and we made {day * 7} miles." for day in range(400))


def test_held_out_text_has_both_kinds_and_is_never_fitted_on(corpus):
    assert [len(texts) for texts in (corpus.held_out.chat, corpus.held_out.human)] == [24, 12]
    fit, held_out = (
        {tuple(s.ids[: s.start]) for s in texts.chat} | {tuple(s.ids) for s in texts.human}
        for texts in (corpus.fit, corpus.held_out)
    )
    assert len(fit) == 48
    assert not fit & held_out


def test_texts_fit_a_short_context(tmp_path):
    model = load(make_tiny(tmp_path, max_position_embeddings=24), device="cpu")
    assert max(len(sample.ids) for sample in gather_corpus(model, QUICK).held_out.samples) == 24


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, r"damaged: model\.norm\.weight"), (3e38, "overflow")]
)
def test_a_model_that_cannot_reply_gives_no_corpus(value, message, tmp_path):
    folder = make_tiny(tmp_path, edit=lambda tensors: tensors["model.norm.weight"].fill(value))
    with pytest.raises(SteerscopeError, match=message):
        gather_corpus(load(folder, device="cpu"), QUICK)


def test_a_repeated_paragraph_is_not_held_out_too():
    assert split_passages([LOG, LOG]) == split_passages([LOG])


def test_the_users_text_replaces_the_installed_text(original):
    corpus = gather_corpus(original, QUICK.model_copy(update={"text": LOG, "passages": 5}))
    passages = [original.tokenizer.decode(s.ids) for s in corpus.fit.human + corpus.held_out.human]
    assert len(passages) == 9
    assert all(passage in LOG for passage in passages)


def test_text_without_spaces_makes_passages():
    fit, held_out = split_passages(["".join(chr(0x4E00 + index) for index in range(9000))])
    assert (len(fit), len(held_out)) == (8, 2)


def test_a_file_from_windows_reads_the_same(tmp_path):
    (tmp_path / "log.txt").write_text(LOG, encoding="utf-8-sig", newline="\r\n")
    assert read_calibration_text(tmp_path / "log.txt") == LOG


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "Cannot read"), (b"", "has 0 characters"), (b"Hi.\n\n" * 9000, "repeated"), (b"\xe9", "UTF-8")],
    ids=["missing", "empty", "repeated", "another encoding"],
)
def test_an_unusable_file_is_refused_by_name(content, message, tmp_path):
    if content is not None:
        (tmp_path / "log.txt").write_bytes(content)
    with pytest.raises(SteerscopeError, match=message) as refusal:
        read_calibration_text(tmp_path / "log.txt")
    assert "log.txt" in str(refusal.value)
