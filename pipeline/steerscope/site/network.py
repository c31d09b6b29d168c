"""The stages that write what a browser needs to run the model: tokenizer, graphs, weights and lenses."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from steerscope.export.assets import write_asset
from steerscope.export.schema import Network
from steerscope.methods.lenses.quality import LensQuality
from steerscope.site.cache import Stage, run_stage
from steerscope.site.lenses import FITTED_LENSES, RAW_TITLE
from steerscope.site.manifest import Lens, Tokenizer
from steerscope.site.shipped import MODEL_CODE, ShippedModel
from steerscope.source import code_digest

if TYPE_CHECKING:
    from steerscope.model.text import Vocabulary

_CODE = (*MODEL_CODE, "export", "reference", "site/network.py", "site/manifest.py")


def describe_tokenizer(vocabulary: "Vocabulary", end_ids: Iterable[int], root: Path) -> Tokenizer:
    """The manifest's entry for `vocabulary` and its `end_ids`. Its file is written under `root`."""
    from steerscope.model.chat import RESERVED_OPTIONS

    tokenizer = vocabulary.tokenizer
    named = {name: token for name, token in tokenizer.special_tokens_map.items() if isinstance(token, str)}
    return Tokenizer(
        definition=write_asset(tokenizer.backend_tokenizer.to_str().encode(), root),
        chat_template=vocabulary.template.source,
        reserved_options=sorted(RESERVED_OPTIONS),
        special_tokens=named,
        end_ids=sorted(end_ids),
    )


def tokenizer_stage(shipped: ShippedModel) -> Stage[Tokenizer]:
    """The tokenizer of `shipped`, as a browser reads it."""

    def make(folder: Path) -> Tokenizer:
        return describe_tokenizer(shipped.original.vocabulary, shipped.original.end_ids, folder / "public")

    inputs = [shipped.checkpoint.settings_digest, code_digest(*_CODE)]
    return run_stage("tokenizer", inputs, Tokenizer, make)


def network_stage(shipped: ShippedModel, context_length: int) -> Stage[Network]:
    """The export holds the graph to the numpy reference, as `measure_fidelity` holds that to transformers."""

    def make(folder: Path) -> Network:
        from steerscope.export.package import export_network

        sample = shipped.corpus.held_out.human[0].ids
        return export_network(shipped.weights(), folder / "public", context_length, float16_safe, sample)

    float16_safe = shipped.fidelity.float16_safe
    inputs = [shipped.key, context_length, float16_safe, code_digest(*_CODE)]
    return run_stage(
        "network", inputs, Network, make, "Exported the graph and checked it against the checkpoint"
    )


def measure_lenses(shipped: ShippedModel) -> dict[str, LensQuality]:
    """How well each lens reads held-out text, by name."""

    def make(_: Path) -> dict[str, LensQuality]:
        from steerscope.methods.lenses import measuring

        return measuring.measure_lenses(shipped.model, shipped.lenses, shipped.corpus.held_out.chat)

    inputs = [shipped.key, shipped.corpus, shipped.lens_digests, code_digest("site/network.py")]
    return run_stage("lens-quality", inputs, dict[str, LensQuality], make, "Measured the lenses").value


def lenses_stage(shipped: ShippedModel, qualities: dict[str, LensQuality]) -> Stage[dict[str, Lens]]:
    """The manifest's lenses, and a translator for each that was fitted. `qualities` go by name."""

    def make(folder: Path) -> dict[str, Lens]:
        from steerscope.export.package import export_translator

        def describe(name: str) -> Lens:
            kind, lens = FITTED_LENSES.get(name), shipped.fitted_lenses.get(name)
            return Lens(
                title=kind.title if kind else RAW_TITLE,
                caveat=kind.caveat if kind else None,
                probabilities=shipped.lenses[name].probabilities,
                rough=shipped.lenses[name].rough,
                reliability=[round(value, 2) for value in qualities[name].reliability],
                translator=export_translator(lens, shipped.weights(), folder / "public") if lens else None,
            )

        return {name: describe(name) for name in shipped.lens_names}

    inputs = [shipped.key, shipped.lens_digests, qualities, code_digest(*_CODE, "site/lenses.py")]
    return run_stage("lens-graphs", inputs, dict[str, Lens], make)
