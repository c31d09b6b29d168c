from dataclasses import replace

from steerscope.site.lenses import FITTED_LENSES
from steerscope.site.network import lenses_stage
from steerscope.site.shipped import ShippedModel
from tests.support.parity import shipped_model


def test_a_further_lens_is_one_entry(tiny_site, monkeypatch):
    built = shipped_model(tiny_site)
    tuned = built.lenses["tuned"]
    unbiased = replace(tuned, bias=0 * tuned.bias)
    kind = replace(FITTED_LENSES["tuned"], title="Unbiased lens", fit=lambda model, corpus: unbiased)
    monkeypatch.setitem(FITTED_LENSES, "unbiased", kind)

    lenses = lenses_stage(ShippedModel(built.checkpoint, built.settings, ["tuned", "unbiased"])).value
    assert [lens.title for lens in lenses.values()] == ["Raw lens", "Tuned lens", "Unbiased lens"]
    raw, *fitted = (lens.translator for lens in lenses.values())
    assert raw is None and fitted[0] != fitted[1]
    assert len(lenses["unbiased"].agreement) == 4
