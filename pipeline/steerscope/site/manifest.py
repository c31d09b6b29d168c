"""The one file in which Python and the browser meet. The TypeScript types are generated from it."""

from typing import Literal

from steerscope.export.assets import Asset, Schema
from steerscope.export.schema import Network, TranslatorAssets

Verdict = Literal["works", "fails", "inconclusive", "uncalibrated"]


class Source(Schema):
    """The checkpoint that the site was built from."""

    name: str
    revision: str | None
    fingerprint: str
    licence: str | None
    url: str | None


class Tokenizer(Schema):
    """All that a browser needs to turn messages into token ids, and ids into text."""

    definition: Asset
    """tokenizer.json, as Python's loaded tokenizer serialises it."""
    chat_template: str | None
    """With the date pinned."""
    reserved_options: list[str]
    """The names that no template option may have."""
    special_tokens: dict[str, str]
    """The names that a template may use, such as bos_token."""
    end_ids: list[int]


class Runtime(Schema):
    """onnxruntime's WebAssembly, for each back end."""

    webgpu: Asset
    cpu: Asset


class Decoding(Schema):
    """The defaults and limits of a reply."""

    max_tokens: int
    repeat_limits: list[int]
    """The loop guard's `REPEAT_LIMITS`, one for each period from 1 on."""


class Lens(Schema):
    """One way of reading the levels."""

    title: str
    caveat: str | None
    """A sentence on what its guesses do not show."""
    probabilities: bool
    """Whether its values are probabilities. Otherwise they are scores, at all levels but the last."""
    rough: bool
    """Whether it is the short fit that a CPU makes."""
    reliability: list[float]
    """For each level, from 0 to 1, by a measure that suits this lens. The page fades a level below 0.5."""
    translator: TranslatorAssets | None
    """What rewrites residuals on their way to the readout. The raw lens has none."""


class SliderSide(Schema):
    """One end of a slider, and what was measured of it."""

    label: str
    verdict: Verdict
    limit: float
    """The signed strength at this end of the track."""
    coherent: float | None
    """The signed strength beyond which replies were measured to be incoherent."""


class Slider(Schema):
    """A direction that comes with the site."""

    name: str
    word: str | None = None
    """The word whose direction it is, if any. Its track then starts at zero."""
    layers: list[int]
    """Where it steers by default."""
    usable: tuple[float, float] | None
    low: SliderSide
    high: SliderSide
    vectors: Asset
    """float32 [len(vectorLayers), hidden]: what is added at strength 1."""
    low_vectors: Asset | None = None
    """float32 [len(layers), hidden]: what a strength below zero multiplies at `layers`, in place of those."""
    vector_layers: list[int]
    """Where this is longer than `layers`, the visitor may move the slider to any one of them."""
    evidence: str | None
    """Its place on the evidence page, as a relative URL."""


class Words(Schema):
    """What holds for any word's direction, which comes from the Jacobian lens."""

    layers: list[int]
    """Where a word's slider steers."""
    swap_layers: list[int]
    """Where a word is removed or swapped."""
    usable: tuple[float, float] | None
    """Missing if it was not measured, as in a draft, or if no strength worked."""
    coherent: float | None
    """The strength beyond which most replies were no longer fluent."""
    limit: float
    """The strength at the end of the track."""
    evidence: str | None
    """Their place on the evidence page, as a relative URL."""
    examples: list[str]
    """Words to suggest. Each has recorded runs, and none is the name of a slider."""


class RecordedLens(Schema):
    """Each level's top tokens at each position of a recording.

    A value is what a person is shown: a probability at the last level, and at every level of a lens that has
    `probabilities`. Any other is a score.
    """

    guesses: int
    ids: list[int]
    """Flat [positions, levels, guesses], best first."""
    values: list[float]
    chosen_values: list[float]
    """Flat [positions, levels], of the token that was written. In a prompt, of the last level's top token."""
    chosen_ranks: list[int]
    """The same token's rank in the whole vocabulary, from 1."""


class Recording(Schema):
    """A reply, or a prompt, run at build time on the shipped weights. Each is a JSON file of its own."""

    ids: list[int]
    texts: list[str]
    """The text that each token completes, possibly empty."""
    finish: Literal["stop", "length"] | None
    guarded: list[int]
    """The positions at which the loop guard banned the model's own choice."""
    template: list[int]
    """The positions of a prompt that the chat template wrote."""
    highlight: int
    """The position whose ladder is best worth reading."""
    readings: dict[str, list[float]]
    """For each slider and example word, the residual's component along it at its last layer, after edits.
    A slider with `lowVectors` is read along the sum of its two vectors."""
    lens: RecordedLens
    """In a reply, position i is the step that chose token i. In a prompt, it is what follows token i."""
    labels: dict[int, str]
    """How to show each id that occurs."""


class RecordedRun(Schema):
    """Where the recordings of one run lie."""

    strength: float
    paths: dict[str, str]
    """By lens. Every run has the default lens; prompts, unsteered replies and showcases have them all."""


class RecordedSwap(Schema):
    """A run in which one word is swapped for another, over the prompt too."""

    word: str
    other: str
    prompt_run: RecordedRun
    reply: RecordedRun


class Example(Schema):
    """A prompt that the page can show before the model is loaded."""

    prompt: str
    suggested: bool
    """Whether to offer it by the prompt box. The others are there for a showcase."""
    prompt_run: RecordedRun
    unsteered: RecordedRun
    steered: dict[str, list[RecordedRun]]
    """By slider or example word, by rising strength, without zero. A showcase's prompt has only its own."""
    swaps: list[RecordedSwap]


class Showcase(Schema):
    """A recorded run that was chosen because it shows a control at work, and was checked to do so."""

    kind: Literal["slider", "word", "swap"]
    """A slider that was made from a word is a "slider"."""
    name: str
    """The slider's name, or the word."""
    other: str | None
    """The word that a swap puts in."""
    strength: float
    """Its sign says which side is shown. A swap's is 1."""
    prompt: str


class Page(Schema):
    """What the page shows."""

    title: str
    description: str
    accent: str
    narrator: bool
    examples: list[Example]
    showcases: list[Showcase]
    """A side, word or swap that no reply showed has none."""
    opening: Showcase | None
    """The one that the page opens on. It is no swap, and its prompt is the first example's."""


class Manifest(Schema):
    """The content of manifest.json."""

    version: Literal[1] = 1
    source: Source
    assets_url: str | None
    """Where the chunks of every Asset lie, if not beside the manifest."""
    scripts: list[str]
    """The page's and the engine's files, in a folder that is named by their content."""
    network: Network
    tokenizer: Tokenizer
    runtime: Runtime
    decoding: Decoding
    lenses: dict[str, Lens]
    """By name, starting with "raw"."""
    default_lens: str
    """The one that the page opens with."""
    words: Words | None
    """Missing without the Jacobian lens."""
    sliders: list[Slider]
    page: Page
