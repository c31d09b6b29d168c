from dataclasses import replace

from steerscope.site.lenses import FITTED_LENSES
from steerscope.site.network import lenses_stage, measure_lenses
from steerscope.site.project import open_project
from steerscope.site.shipped import ShippedModel
from tests.support.parity import shipped_model
from tests.support.sites import write_config


def test_a_further_lens_is_one_entry(tiny_site, monkeypatch):
    built = shipped_model(tiny_site)
    tuned = built.lenses["tuned"]
    unbiased = replace(tuned, bias=0 * tuned.bias)
    kind = replace(FITTED_LENSES["tuned"], title="Unbiased lens", fit=lambda model, corpus: unbiased)
    monkeypatch.setitem(FITTED_LENSES, "unbiased", kind)

    shipped = ShippedModel(built.checkpoint, built.settings, ["tuned", "unbiased"])
    lenses = lenses_stage(shipped, measure_lenses(shipped)).value
    assert [lens.title for lens in lenses.values()] == ["Raw lens", "Tuned lens", "Unbiased lens"]
    raw, *fitted = (lens.translator for lens in lenses.values())
    assert raw is None and fitted[0] != fitted[1]
    assert len(lenses["unbiased"].reliability) == 4


def test_a_packaged_lens_is_not_fitted_and_even_a_draft_has_it_unless_it_is_turned_off(
    tiny_site, tiny_llama, tmp_path, monkeypatch
):
    file = tmp_path / "good.jacobian"
    replace(shipped_model(tiny_site).jacobian, rough=False).save(file)
    kind = replace(FITTED_LENSES["jacobian"], fit=None, packaged=lambda identity: file)
    monkeypatch.setitem(FITTED_LENSES, "jacobian", kind)

    def draft(toml):
        return open_project(write_config(tmp_path, tiny_llama, toml), quick=True).shipped

    assert not draft("").jacobian.rough
    assert draft("jacobian_lens = false").lens_names == ["raw"]
