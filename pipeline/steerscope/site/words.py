"""What a site knows of words as directions: their layers, and their usable range."""

from steerscope.site.config import SiteConfig
from steerscope.site.manifest import Words
from steerscope.site.shipped import ShippedModel

# As a share of the residual's length, over all of a word's layers.
UNCALIBRATED_REACH = 1.2


def describe_words(config: SiteConfig, shipped: ShippedModel) -> Words | None:
    """The manifest's entry. A site without the Jacobian lens has none."""
    if not (lens := shipped.jacobian):
        return None
    return Words(
        layers=lens.word_layers,
        swap_layers=lens.swap_layers,
        usable=None,
        coherent=None,
        limit=UNCALIBRATED_REACH,
        evidence=None,
        examples=config.example_words,
    )
