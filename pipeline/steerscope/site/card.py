"""The picture in a link's preview: the site's title beside a real ladder."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from PIL import Image, ImageColor, ImageDraw, ImageFont

from steerscope.methods.lenses.quality import FADED_BELOW
from steerscope.site.highlight import ladder_merit, top_ids
from steerscope.site.manifest import Lens, Recording

WIDTH, HEIGHT = 1200, 630
PAPER, INK, MUTED, RULE = "#faf8f4", "#1d2230", "#666a75", "#e6e1d7"
RUNGS = 12
# Pillow draws shapes without smoothing, so the card is drawn larger and then reduced.
OVERSAMPLING = 2


@dataclass(frozen=True)
class Rung:
    """One level's top token on the card."""

    level: int
    word: str
    probability: float | None
    """A score is not drawn, since a bar would pass for a probability."""
    is_final: bool


def draw_card(path: Path, title: str, accent: str, replies: dict[str, Recording], lens: Lens) -> None:
    """`replies` go by their prompts, and were read through `lens`."""
    tokens = [(prompt, reply, i) for prompt, reply in replies.items() for i in range(len(reply.ids))]
    prompt, reply, position = max(tokens, key=lambda token: _merit(lens, *token))
    canvas = _Canvas()
    canvas.box(0, 0, WIDTH, 10, accent)

    size = 68 if len(title) <= 32 else 44
    below = canvas.paragraph(72, 72, title, "STIXGeneralBol", size, INK, lines=2 if size == 68 else 3)
    below = canvas.paragraph(72, below + 36, prompt, "STIXGeneralItalic", 32, MUTED, lines=2)
    before = "".join(reply.texts[:position]).lstrip()
    before = before if len(before) <= 48 else "…" + before[-48:].partition(" ")[2]
    word = reply.texts[position].strip()
    canvas.paragraph(72, below + 14, before + reply.texts[position], "STIXGeneral", 36, INK, 3, accent)
    canvas.text(72, 556, "What each layer leans towards, on the way", "DejaVuSans", 21, MUTED)
    canvas.text(72, 586, f"to “{word[:20]}” ({lens.title}).", "DejaVuSans", 21, MUTED)

    for row, rung in enumerate(reversed(_ladder(reply, position, lens))):
        _draw_rung(canvas, 66 + (row + 0.5) * 530 / RUNGS, rung, accent)
    canvas.image.reduce(OVERSAMPLING).save(path, optimize=True)


def _draw_rung(canvas: "_Canvas", middle: float, rung: Rung, accent: str) -> None:
    colour = accent if rung.is_final else INK
    canvas.text(730, middle + 7, str(rung.level), "DejaVuSans", 19, MUTED, anchor="rs")
    canvas.box(748, middle - 18, 1128, middle + 18, RULE, opacity=0.5)
    if rung.probability is not None:
        canvas.box(748, middle - 18, 750 + 378 * rung.probability, middle + 18, colour, opacity=0.2)
        canvas.text(1116, middle + 7, f"{rung.probability:.0%}", "DejaVuSans", 18, colour, anchor="rs")
    word = rung.word.strip() or ascii(rung.word)[1:-1].replace(" ", "␣")
    canvas.text(762, middle + 8, word[:20], "DejaVuSans" + "-Bold" * rung.is_final, 22, colour)


def _ladder(reply: Recording, position: int, lens: Lens) -> list[Rung]:
    """Evenly spaced levels, from the first reliable one up."""
    ids, last = top_ids(reply, position), len(lens.reliability) - 1
    values = reply.lens.values[:: reply.lens.guesses][position * (last + 1) :][: last + 1]
    reliable = next((k for k, value in enumerate(lens.reliability) if value >= FADED_BELOW), last)
    first = max(1, min(reliable, last + 1 - RUNGS))
    levels = sorted({first + round(i * (last - first) / (RUNGS - 1)) for i in range(RUNGS)})
    return [
        Rung(
            k,
            reply.labels[ids[k]],
            values[k] if lens.probabilities or k == last else None,
            ids[k] == ids[last],
        )
        for k in levels
    ]


def _merit(lens: Lens, prompt: str, reply: Recording, position: int) -> tuple[bool, bool, float]:
    """Best is a word that the model chose itself, that is not the prompt's, and whose ladder reads well."""
    is_own = position not in reply.guarded
    return is_own, reply.texts[position] not in prompt, ladder_merit(reply, lens, position)


class _Canvas:
    def __init__(self) -> None:
        self.image = Image.new("RGB", (WIDTH * OVERSAMPLING, HEIGHT * OVERSAMPLING), PAPER)
        self._draw = ImageDraw.Draw(self.image, "RGBA")

    def box(
        self, left: float, top: float, right: float, bottom: float, colour: str, opacity: float = 1
    ) -> None:
        corners = [edge * OVERSAMPLING for edge in (left, top, right, bottom)]
        self._draw.rectangle(corners, (*ImageColor.getrgb(colour), round(255 * opacity)))

    def text(
        self, x: float, y: float, text: str, face: str, size: int, colour: str, anchor: str = "ls"
    ) -> None:
        """`y` is the baseline."""
        line = " ".join(text.splitlines())
        self._draw.text((x * OVERSAMPLING, y * OVERSAMPLING), line, colour, _font(face, size), anchor)

    def paragraph(
        self, left: int, top: float, text: str, face: str, size: int, colour: str, lines: int, last: str = ""
    ) -> float:
        """Returns where it ends. The final word takes the colour `last`."""
        font, right, leading = _font(face, size), 660, 1.2 * size
        x, line = float(left), 1
        words = [word[:30] for word in text.split()]
        for count, word in enumerate(words, 1):
            width = font.getlength(word + " ") / OVERSAMPLING
            if x > left and x + width > right:
                if line == lines:
                    self.text(x, top + line * leading, "…", face, size, colour)
                    break
                x, line = left, line + 1
            self.text(x, top + line * leading, word, face, size, (count == len(words) and last) or colour)
            x += width
        return top + line * leading


def _font(face: str, size: int) -> ImageFont.FreeTypeFont:
    path = files("matplotlib") / "mpl-data/fonts/ttf" / f"{face}.ttf"
    return ImageFont.truetype(str(path), size * OVERSAMPLING)
