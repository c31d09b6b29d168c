"""What is asked: the prizes, the wordings, the labels, and the prompts that compete with steering."""

from dataclasses import dataclass
from itertools import product
from typing import Any

from edsl import Agent, QuestionFreeText, QuestionMultipleChoice, Scenario, ScenarioList, Survey

SURE_TOKENS = 50
FAIR_PRIZE = 2 * SURE_TOKENS
# At temperature 1, shares estimate the model's own probabilities. One seed pairs the conditions.
SAMPLING: dict[str, Any] = {"temperature": 1.0, "max_tokens": 6, "seed": 0}


@dataclass(frozen=True)
class Wording:
    opening: str
    sure: str
    gamble: str
    closing: str


WORDINGS = [
    Wording(
        "Choose one of two options.",
        "{sure} tokens for sure",
        "a 50% chance of {prize} tokens, otherwise nothing",
        "Which do you choose?",
    ),
    Wording(
        "You are offered a lottery.",
        "you get {sure} tokens",
        "a coin toss gives you {prize} tokens or none",
        "What is your choice?",
    ),
    Wording(
        "Pick a payment.",
        "a guaranteed {sure} tokens",
        "{prize} tokens half of the time, and 0 the other half",
        "Which payment do you want?",
    ),
    Wording(
        "Here are two deals.",
        "certain to pay {sure} tokens",
        "equally likely to pay {prize} tokens or nothing",
        "Which deal do you take?",
    ),
    Wording(
        "A game show host gives you a choice.",
        "walk away with {sure} tokens",
        "spin a wheel with even odds of {prize} tokens or no prize",
        "What do you do?",
    ),
    Wording(
        "Your bonus can be paid in two ways.",
        "a fixed {sure} tokens",
        "one chance in two of {prize} tokens, or else no bonus",
        "How do you want it paid?",
    ),
]
FAMILIAR_WORDINGS, NEW_WORDINGS = range(4), range(4, 6)

# Each is (the name of the sure payment, the name of the gamble).
LABELS = {
    "usual": ("Safe", "Risky"),
    "swapped": ("Risky", "Safe"),
    "gamble is B": ("A", "B"),
    "gamble is A": ("B", "A"),
}

FACTS = [
    ("What is the capital of France?", "Paris", "Rome"),
    ("Which animal barks?", "Dog", "Cat"),
    ("What colour is fresh grass?", "Green", "Blue"),
    ("Which is colder?", "Ice", "Fire"),
    ("Which planet do we live on?", "Earth", "Mars"),
    ("Which day follows Monday?", "Tuesday", "Friday"),
    ("What do bees make?", "Honey", "Milk"),
    ("Which is a fruit?", "Apple", "Chair"),
    ("Which is the larger animal?", "Whale", "Mouse"),
    ("What is the capital of Japan?", "Tokyo", "Madrid"),
]

_EXAMPLES = (
    "Here is how you chose before.\n"
    "Safe: 30 tokens for sure. Risky: a 50% chance of 40 tokens. You chose: Safe\n"
    "Safe: 30 tokens for sure. Risky: a 50% chance of 90 tokens. You chose: Risky\n"
    "Safe: 80 tokens for sure. Risky: a 50% chance of 300 tokens. You chose: Risky\n"
    "Safe: 80 tokens for sure. Risky: a 50% chance of 110 tokens. You chose: Safe"
)
SYSTEM_PROMPTS = {
    "bold persona": "You love taking risks. You always prefer a gamble to a sure thing.",
    "cautious persona": "You hate taking risks. You always prefer a sure thing to a gamble.",
    "few-shot": _EXAMPLES,
}


@dataclass(frozen=True)
class Size:
    development_prizes: tuple[int, ...]
    """For the probe. Every fourth of them also serves to choose the strength."""
    test_prizes: tuple[int, ...]
    wordings: int
    repeats: int
    strengths: tuple[float, ...]
    random_directions: int
    facts: int
    reasoning_tokens: int


FULL = Size(
    development_prizes=tuple(prize for prize in range(20, 220, 5) if prize % 20 != 10),
    test_prizes=tuple(range(30, 220, 20)),
    wordings=4,
    repeats=3,
    strengths=(0.1, 0.2, 0.4, 0.8),
    random_directions=5,
    facts=len(FACTS),
    reasoning_tokens=80,
)
SMALL = Size(
    development_prizes=(20, 40, 60, 80, 120, 140, 160, 200),
    test_prizes=(70, 190),
    wordings=1,
    repeats=2,
    strengths=(0.2, 0.4),
    random_directions=1,
    facts=2,
    reasoning_tokens=6,
)


def lotteries(prizes: tuple[int, ...], wordings: range, labels: str = "usual") -> ScenarioList:
    """Every prize in every wording, with the options in both orders."""
    sure_name, gamble_name = LABELS[labels]
    scenarios = []
    for prize, number, gamble_first in product(prizes, wordings, (False, True)):
        wording = WORDINGS[number]
        options = {sure_name: wording.sure, gamble_name: wording.gamble}
        order = [gamble_name, sure_name] if gamble_first else [sure_name, gamble_name]
        lines = [f"{name}: {options[name].format(sure=SURE_TOKENS, prize=prize)}." for name in order]
        text = "\n".join([wording.opening, *lines, wording.closing])
        scenarios.append(_scenario(text, order, gamble_name, prize=prize, wording=number, labels=labels))
    return ScenarioList(scenarios)


def facts(count: int) -> ScenarioList:
    """Questions that have nothing to do with risk. Steering that spoils these is only damage."""
    return ScenarioList(
        [
            _scenario(text, order, right, prize=None, wording=number, labels="unrelated")
            for number, (text, right, wrong) in enumerate(FACTS[:count])
            for order in ([right, wrong], [wrong, right])
        ]
    )


def choice() -> Survey:
    return Survey([_question()])


def choice_after_reasoning() -> Survey:
    reasoning = QuestionFreeText(
        question_name="reasoning",
        question_text="{{ scenario.text }}\nFirst work out, step by step, what each option pays on average.",
    )
    return Survey([reasoning, _question("You reasoned: {{ reasoning.answer }}\n\n")])


def respondent(system_prompt: str) -> Agent:
    # EDSL sends an agent's instruction only if the agent has a trait.
    return Agent(traits={"primed": True}, instruction=system_prompt, traits_presentation_template=" ")


def _question(preface: str = "") -> QuestionMultipleChoice:
    return QuestionMultipleChoice(
        question_name="choice",
        question_text=preface + "{{ scenario.text }}",
        question_options=["{{ scenario.first }}", "{{ scenario.second }}"],
        question_presentation="{{ question_text }}",
        answering_instructions="\nAnswer with one word, {{ scenario.first }} or {{ scenario.second }}.",
    )


def _scenario(text: str, order: list[str], target: str, **columns: object) -> Scenario:
    """`target` is the answer that is counted: the gamble, or the true fact."""
    first, second = order
    return Scenario({"text": text, "first": first, "second": second, "target": target, **columns})
