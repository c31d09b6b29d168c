from types import SimpleNamespace

from steerscope.methods.tokens import token_id
from tests.model.test_text import sentencepiece  # noqa: F401


def test_sentencepieces_leading_space_is_not_added_to_a_named_token(sentencepiece):  # noqa: F811
    model = SimpleNamespace(vocabulary=sentencepiece, label=sentencepiece.label)
    assert [model.label(token_id(model, text, "It")) for text in ("a", " a", "\n")] == ["a", " a", "\n"]
