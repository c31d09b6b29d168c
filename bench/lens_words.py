"""How often each of a site's lenses has a dictionary word on top, in the middle third of the layers.

python -m bench.lens_words DICTIONARY PROSE... [--config site.toml]

DICTIONARY has a word on each line, and PROSE is plain text. The chat is held-out replies of the model.
"""

import argparse
from pathlib import Path

import numpy as np

from steerscope.methods.lenses.measuring import HeldOut, commonest_shares
from steerscope.methods.lenses.quality import middle_third
from steerscope.quantise.corpus import PASSAGE_TOKENS, Sample
from steerscope.quantise.passages import split_passages, spread
from steerscope.site.project import open_project
from steerscope.site.shipped import ShippedModel

POSITIONS, PASSAGES = 600, 16


def measure(shipped: ShippedModel, dictionary: Path, prose: list[Path]) -> None:
    model = shipped.model
    # A lone letter is an entry in most dictionaries, but no word.
    words = {word for word in dictionary.read_text("utf-8").lower().split() if len(word) > 1} | {"a", "i"}
    is_word = np.array([model.label(token).strip().lower() in words for token in range(model.token_count)])
    first, last = split_passages(path.read_text("utf-8") for path in prose)
    passages = [model.encode(" ".join(text.split()), raw=True) for text in spread(first + last, PASSAGES)]
    texts = {
        "chat": shipped.corpus.held_out.chat,
        "prose": [Sample(ids=ids[:PASSAGE_TOKENS], start=1) for ids in passages],
    }
    for kind, samples in texts.items():
        text = HeldOut(model, samples, POSITIONS)
        for name, lens in shipped.lenses.items():
            guesses = text.guesses(lens)
            in_dictionary = middle_third(is_word[guesses[..., 0]].mean(0).tolist())
            print(
                f"{kind}, {name} lens, {len(guesses)} positions: {in_dictionary:.0%} dictionary words, "
                f"{middle_third(commonest_shares(guesses)):.0%} among the layer's 20 commonest",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dictionary", type=Path)
    parser.add_argument("prose", type=Path, nargs="+")
    parser.add_argument("--config", type=Path, default=Path("site.toml"))
    args = parser.parse_args()
    measure(open_project(args.config).shipped, args.dictionary, args.prose)


if __name__ == "__main__":
    main()
