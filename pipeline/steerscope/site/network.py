"""The stages that write what a browser needs to run the model: tokenizer, graphs, weights and lens."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from steerscope.export.assets import Asset, write_asset
from steerscope.export.schema import Network
from steerscope.site.cache import Stage, run_stage
from steerscope.site.manifest import Tokenizer
from steerscope.site.shipped import MODEL_CODE, ShippedModel
from steerscope.source import code_digest

if TYPE_CHECKING:
    from steerscope.model.text import Vocabulary

_CODE = (*MODEL_CODE, "export", "reference", "site/network.py", "site/manifest.py")


def describe_tokenizer(vocabulary: "Vocabulary", end_ids: Iterable[int], root: Path) -> Tokenizer:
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


def tuned_lens_stage(shipped: ShippedModel) -> Stage[Asset] | None:
    def make(folder: Path) -> Asset:
        from steerscope.export.package import export_tuned_lens

        assert shipped.tuned_lens
        return export_tuned_lens(shipped.tuned_lens, folder / "public")

    fitted = shipped.lens.value.sha256
    return run_stage("lens-graph", [fitted, code_digest(*_CODE)], Asset, make) if fitted else None
