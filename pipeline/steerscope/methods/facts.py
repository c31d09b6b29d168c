"""Questions of fact with their answers, which training keeps likely whatever the pairs are about."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path

# Up to three words and a stop, as in "Arr matey," or "Oh, how wonderful!".
_INTERJECTION = re.compile(r"(?:[\w']+,? ){0,2}[\w']+[,.!](?=\s)")


def facts_after_openings(replies: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each question, and its answer after any interjection that opens the next of `replies`.

    A steered model reaches an answer by way of such an opening, so that is where the fact must survive.
    """
    facts = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    for (question, answer), reply in zip(facts.items(), cycle(replies)):
        opening = found[0] if (found := _INTERJECTION.match(reply)) else ""
        sentence = answer if opening.endswith(",") else answer[0].upper() + answer[1:]
        yield question, f"{opening} {sentence}".lstrip()
