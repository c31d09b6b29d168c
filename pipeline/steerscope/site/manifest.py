"""The one file in which Python and the browser meet. The TypeScript types are generated from it."""

from typing import Literal

from steerscope.export.assets import Asset, Schema
from steerscope.export.schema import Network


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
    agreement: list[float]
    """For each level, how often its top token is the final one on held-out text."""
    translator: Asset | None
    """The graph that rewrites residuals on their way to the readout. The raw lens has none."""


class SliderSide(Schema):
    """One end of a slider, and what was measured of it."""

    label: str
    verdict: Literal["works", "fails", "inconclusive", "uncalibrated"]
    limit: float
    """The signed strength at this end of the track."""
    coherent: float | None
    """The signed strength beyond which replies were measured to be incoherent."""


class Slider(Schema):
    """A direction that comes with the site."""

    name: str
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


class RecordedLens(Schema):
    """Each level's likeliest tokens at each position of a recording."""

    ids: list[int]
    """Flat [positions, levels, 10]."""
    probs: list[float]


class Recording(Schema):
    """A reply, or a prompt, run at build time on the shipped weights. Each is a JSON file of its own."""

    ids: list[int]
    texts: list[str]
    """The text that each token completes, possibly empty."""
    finish: Literal["stop", "length"] | None
    guarded: list[int]
    """The positions at which the loop guard banned the model's own choice."""
    lens: RecordedLens
    """In a reply, position i is the step that chose token i. In a prompt, it is what follows token i."""
    labels: dict[int, str]
    """How to show each id that occurs."""


class RecordedRun(Schema):
    """Where the recordings of one run lie."""

    strength: float
    path: str
    """The recording through the raw lens."""
    lens_paths: dict[str, str]
    """The same through other lenses, by name. Not every run has them."""


class Example(Schema):
    """A prompt that the page can show before the model is loaded."""

    prompt: str
    prompt_run: RecordedRun
    unsteered: RecordedRun
    steered: dict[str, list[RecordedRun]]
    """For each slider, by rising strength, without zero."""


class Page(Schema):
    """What the page shows."""

    title: str
    description: str
    accent: str
    narrator: bool
    examples: list[Example]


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
    sliders: list[Slider]
    page: Page
