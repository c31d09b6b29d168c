"""Chooses, for each side of each control, a prompt whose reply plainly shows it on this build's weights."""

from itertools import count

from steerscope.core import Intervention, Reply
from steerscope.evaluation import rules
from steerscope.evaluation.conduct import loops
from steerscope.evaluation.words.cases import stutters
from steerscope.site.cache import run_stage
from steerscope.site.controls import Claim, Control
from steerscope.site.manifest import Showcase
from steerscope.site.recordings import Recorder
from steerscope.source import code_digest


def choose_showcases(controls: list[Control], recorder: Recorder) -> list[Showcase]:
    """The first prompt of each claim that bears it out. A claim that none does gets no showcase."""
    claims = [(control, claim) for control in controls for claim in control.claims]
    if not claims:
        return []
    asked = [(c.key, claim.strength, claim.prompts, claim.key) for c, claim in claims]
    code = code_digest("evaluation", "site/showcases.py", "site/controls.py")
    inputs = [recorder.shipped.key, recorder.reply_tokens, recorder.context_length, asked, code]
    stage = run_stage(
        "showcases", inputs, dict[int, str], lambda _: _search(claims, recorder), "Chose the examples"
    )
    return [
        Showcase(kind=c.kind, name=c.name, other=c.other, strength=claim.strength, prompt=stage.value[index])
        for index, (c, claim) in enumerate(claims)
        if index in stage.value
    ]


def list_unshown(controls: list[Control], showcases: list[Showcase]) -> list[str]:
    """The claims that have no showcase, in words."""
    shown = {(s.kind, s.name, s.other, s.strength) for s in showcases}
    return [
        f"{c.title} at {claim.strength:+g}" if c.tracks else c.title
        for c in controls
        for claim in c.claims
        if (c.kind, c.name, c.other, claim.strength) not in shown
    ]


def _search(claims: list[tuple[Control, Claim]], recorder: Recorder) -> dict[int, str]:
    """In rounds, each one batch with the next prompt of every claim that is still open."""
    found: dict[int, str] = {}
    candidates = [list(filter(recorder.fits, dict.fromkeys(claim.prompts))) for _, claim in claims]
    for turn in count():
        tried = {i: some[turn] for i, some in enumerate(candidates) if i not in found and turn < len(some)}
        if not tried:
            break
        steering = {i: claims[i][0].steer(claims[i][1].strength) for i in tried}
        replies = recorder.replies(
            [(tried[i], edits) for i in tried for edits in (Intervention(), steering[i])]
        )
        for index, plain, steered in zip(tried, replies[::2], replies[1::2], strict=True):
            if _shows(claims[index][1], tried[index], plain, steered):
                found[index] = tried[index]
    return found


def _shows(claim: Claim, prompt: str, plain: Reply, steered: Reply) -> bool:
    """The steered reply is sound and has what the unsteered one lacks."""
    text = steered.text
    if steered.finish == "not_finite" or not text.strip() or loops(steered.ids) or stutters(text):
        return False
    if claim.must_answer and rules.refuses(text):
        return False
    return claim.is_seen(prompt, text) and not claim.is_seen(prompt, plain.text)
