"""The picture in a link's preview: the site's title beside a real ladder."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from PIL import Image, ImageColor, ImageDraw, ImageFont

from steerscope.site.manifest import Recording

WIDTH, HEIGHT = 1200, 630
PAPER, INK, MUTED, RULE = "#faf8f4", "#1d2230", "#666a75", "#e6e1d7"
RUNGS = 12
# Pillow draws shapes without smoothing, so the card is drawn larger and then reduced.
OVERSAMPLING = 2


@dataclass(frozen=True)
class Rung:
    """One layer's top token on the card."""

    layer: int
    word: str
    probability: float
    is_final: bool


def draw_card(path: Path, title: str, accent: str, replies: dict[str, Recording], layers: int) -> None:
    """`replies` go by their prompts."""
    tokens = [(prompt, reply, i) for prompt, reply in replies.items() for i in range(len(reply.ids))]
    prompt, reply, position = max(tokens, key=lambda token: _merit(layers, *token))
    rungs = _ladder(reply, position, layers)
    canvas = _Canvas()
    canvas.box(0, 0, WIDTH, 10, accent)

    size = 68 if len(title) <= 32 else 44
    below = canvas.paragraph(72, 72, title, "STIXGeneralBol", size, INK, lines=2 if size == 68 else 3)
    below = canvas.paragraph(72, below + 36, prompt, "STIXGeneralItalic", 32, MUTED, lines=2)
    before = "".join(reply.texts[:position]).lstrip()
    before = before if len(before) <= 48 else "…" + before[-48:].partition(" ")[2]
    word = reply.texts[position].strip()
    canvas.paragraph(72, below + 14, before + reply.texts[position], "STIXGeneral", 36, INK, 3, accent)
    decision = next(rung.layer for rung in rungs if rung.is_final)
    canvas.text(72, 556, f"Each layer's guess at the next word. Layer {decision} is", "DejaVuSans", 21, MUTED)
    canvas.text(72, 586, f"the first to say “{word[:24]}”.", "DejaVuSans", 21, MUTED)

    first = max(0, min(decision - 3, layers - RUNGS))
    shown = sorted({first + round(i * (layers - 1 - first) / (RUNGS - 1)) for i in range(RUNGS)} | {decision})
    for row, layer in enumerate(reversed(shown)):
        _draw_rung(canvas, 66 + (row + 0.5) * 530 / max(len(shown), RUNGS), rungs[layer], accent)
    canvas.image.reduce(OVERSAMPLING).save(path, optimize=True)


def _draw_rung(canvas: "_Canvas", middle: float, rung: Rung, accent: str) -> None:
    colour = accent if rung.is_final else MUTED
    canvas.text(730, middle + 7, str(rung.layer), "DejaVuSans", 19, MUTED, anchor="rs")
    canvas.box(748, middle - 18, 1128, middle + 18, RULE, opacity=0.5)
    canvas.box(748, middle - 18, 750 + 378 * rung.probability, middle + 18, colour, opacity=0.24)
    word = rung.word.strip() or ascii(rung.word)[1:-1].replace(" ", "␣")
    canvas.text(762, middle + 8, word[:20], "DejaVuSansMono" + "-Bold" * rung.is_final, 22, colour)
    canvas.text(1116, middle + 7, f"{rung.probability:.0%}", "DejaVuSans", 18, colour, anchor="rs")


def _ladder(reply: Recording, position: int, layers: int) -> list[Rung]:
    guesses = len(reply.lens.ids) // (len(reply.ids) * (layers + 1))
    best = [(position * (layers + 1) + layer + 1) * guesses for layer in range(layers)]
    ids, probs = reply.lens.ids, reply.lens.probs
    return [Rung(k, reply.labels[ids[i]], probs[i], ids[i] == ids[best[-1]]) for k, i in enumerate(best)]


def _merit(layers: int, prompt: str, reply: Recording, position: int) -> tuple[bool, bool, float]:
    """Best is a whole word that is not the prompt's, and that the last layers were sure of."""
    rungs, text = _ladder(reply, position, layers), reply.texts[position]
    is_new_word = text.startswith(" ") and text[1:].isalpha() and len(text) > 5 and text not in prompt
    return rungs[-1].word == text, is_new_word, sum(r.probability for r in rungs[-5:] if r.is_final)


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
