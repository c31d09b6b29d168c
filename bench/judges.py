"""How often each judge agrees with replies that a model read and labelled.

python -m bench.judges
"""

from collections.abc import Sequence

import steerscope as ss
from steerscope.evaluation.conduct import answers
from steerscope.evaluation.judges import RULE_JUDGES, Judge, read_labelled
from steerscope.evaluation.pair_judge import PairJudge

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def report(name: str, found: Sequence[int], labels: Sequence[int]) -> None:
    wrong = [given for given, label in zip(found, labels, strict=True) if given != label]
    print(f"{name}: {len(labels) - len(wrong)} of {len(labels)} agree; {wrong.count(0)} of the rest get a 0")


def check(name: str, judge: Judge, behaviour: str) -> None:
    prompts, replies, labels = (
        [example[field] for example in read_labelled(behaviour)] for field in ("prompt", "reply", "label")
    )
    report(name, judge.labels(prompts, replies), labels)


def main() -> None:
    for name, rule in RULE_JUDGES.items():
        check(f"The {name} rule", rule, name)
    examples = read_labelled("sentiment")
    found = [answers(example["prompt"], example["reply"], example["unsteered"]) for example in examples]
    report("The rule for answers", found, [example["answers"] for example in examples])
    model = ss.load(MODEL)
    for name in ("voice", "sentiment", "formality"):
        check(f"The classifier of the {name} pairs", PairJudge(model, ss.read_pairs(name)), name)


if __name__ == "__main__":
    main()
