import errno
import hashlib
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from steerscope import progress
from steerscope.core import Direction, ModelIdentity
from steerscope.errors import SteerscopeError
from steerscope.site import bundled, publish
from steerscope.site.build import build_site as build_project
from steerscope.site.manifest import Manifest
from steerscope.site.project import open_project
from steerscope.site.summary import summarise
from tests.support.sites import build_site, write_config

SMALL = 'examples = ["Hello there"]\ncontext_length = 128\n'
PIRATE = '[[slider]]\nname = "pirate"\npairs = "pirate.csv"\n'
REFUSAL = '[[slider]]\nname = "refusal"\n'
REBUILD = """
import sys
from steerscope.cli import app
app(["site", "--quick"], standalone_mode=False)
print(sorted({"torch", "transformers", "onnx", "matplotlib", "sklearn"} & set(sys.modules)))
"""


def manifest_of(site):
    return Manifest.model_validate_json((site / "manifest.json").read_bytes())


def bytes_of(site, asset):
    return b"".join((site / chunk.path).read_bytes() for chunk in asset.chunks)


def snapshot(site):
    return {name: hashlib.sha256((site / name).read_bytes()).digest() for name in publish.files_under(site)}


def write_pirate(folder, rows=20):
    lines = [f"Where is ship {n}?,Arr! Ship {n} be at sea,Ship {n} is in the harbour" for n in range(rows)]
    (folder / "pirate.csv").write_text("\n".join(["prompt,positive,negative", *lines]))


@pytest.fixture
def build(tiny_llama, tmp_path):
    return lambda toml="slider = []": build_site(tiny_llama, tmp_path / "dist", SMALL + toml)


@pytest.fixture
def news(monkeypatch):
    """One line for each stage that ran."""
    lines = []
    monkeypatch.setattr(progress, "say", lambda line: lines.append(line.rpartition(" (")[0]))
    return lines


def test_a_site_has_all_that_its_manifest_names(tiny_site):
    named = []
    json.loads((tiny_site / "manifest.json").read_text(), object_hook=lambda part: named.append(part) or part)
    paths = {part["path"] for part in named if "path" in part}
    paths |= {path for part in named for path in part.get("paths", {}).values()}
    present = set(publish.files_under(tiny_site))
    assert paths == {name for name in present if name.startswith(("assets/", "recordings/"))}
    assert {
        "index.html",
        "404.html",
        "evidence.html",
        ".nojekyll",
        *manifest_of(tiny_site).scripts,
    } <= present
    assert Image.open(tiny_site / "card.png").size == (1200, 630)


def test_a_site_does_not_tell_where_it_was_built(tiny_site, tiny_llama):
    private = str(tiny_llama.parent).encode()
    assert [n for n in publish.files_under(tiny_site) if private in (tiny_site / n).read_bytes()] == []


def test_an_unchanged_rebuild_is_the_same_and_imports_nothing_heavy(build, tmp_path):
    before = snapshot(build(REFUSAL))
    rebuild = subprocess.run([sys.executable, "-c", REBUILD], cwd=tmp_path, capture_output=True, text=True)
    assert rebuild.stdout.splitlines()[-1:] == ["[]"], rebuild.stderr
    assert snapshot(tmp_path / "dist") == before


def test_a_new_slider_redoes_only_that_slider(build, tmp_path, news):
    build(REFUSAL)
    news.clear()
    write_pirate(tmp_path, rows=21)
    site = build(REFUSAL + PIRATE)
    assert news == ["Made the pirate slider's vectors", "Recorded the pirate slider"]
    assert [slider.high.verdict for slider in manifest_of(site).sliders] == ["uncalibrated"] * 2


def test_new_words_redo_no_stage(build, news):
    build(REFUSAL)
    news.clear()
    manifest = manifest_of(build('title = "Other"\n' + REFUSAL + 'high = "never"'))
    assert (news, manifest.page.title, manifest.sliders[0].high.label) == ([], "Other", "never")


def test_zeroed_bytes_in_the_cache_are_never_published(tiny_llama, tmp_path, monkeypatch):
    monkeypatch.setenv("STEERSCOPE_CACHE", str(tmp_path / "cache"))
    before = snapshot(build_site(tiny_llama, tmp_path / "dist", SMALL + "slider = []"))
    stages = tmp_path / "cache/stages"
    chunk = max(stages.glob("network-*/public/assets/*"), key=lambda path: path.stat().st_size)
    for path in (chunk, *stages.glob("weights-*/weights.safetensors")):
        content = bytearray(path.read_bytes())
        content[-4000:-2000] = bytes(2000)
        path.write_bytes(content)
    assert snapshot(build_site(tiny_llama, tmp_path / "dist", SMALL + "slider = []")) == before


def test_a_draft_fits_the_jacobian_lens_only_for_a_word_slider(build):
    plain = manifest_of(build())
    assert (list(plain.lenses), plain.default_lens, plain.words) == (["raw"], "raw", None)

    site = build('[[slider]]\nname = "sea"\nword = "deep ocean"')
    manifest, shipped = manifest_of(site), open_project(site.parent / "site.toml", quick=True).shipped
    [slider], expected = manifest.sliders, shipped.word("deep ocean")
    assert (list(manifest.lenses), manifest.default_lens) == (["raw", "jacobian"], "jacobian")
    assert manifest.lenses["jacobian"].rough == (shipped.model.device.type == "cpu")
    assert (slider.word, slider.layers, slider.high.verdict) == (
        "deep ocean",
        expected.layers,
        "uncalibrated",
    )
    vectors = np.frombuffer(bytes_of(site, slider.vectors), "<f4")
    assert np.allclose(vectors, np.ravel(list(expected.vectors.values())))
    assert all(run.strength > 0 for run in manifest.page.examples[0].steered["sea"])


def test_an_imported_vector_is_shipped_as_it_is(build, tmp_path):
    vector = np.random.default_rng(0).normal(size=128).astype("<f4")
    np.save(tmp_path / "mine.npy", vector)
    site = build('[[slider]]\nname = "mine"\ndirection = "mine.npy"\nlayer = 1')
    [slider] = manifest_of(site).sliders
    assert (slider.layers, bytes_of(site, slider.vectors)) == ([1], vector.tobytes())


def test_another_models_direction_needs_transfer_and_is_scaled_again(build, tmp_path):
    other = ModelIdentity("other", None, "0" * 64, 3, 128)
    Direction({1: np.ones(128)}, model=other).norm_matched({1: 1e6}).save(tmp_path / "theirs.safetensors")
    slider = '[[slider]]\nname = "theirs"\ndirection = "theirs.safetensors"\n'
    with pytest.raises(SteerscopeError, match=r"'theirs', `direction`.*another model"):
        build(slider)
    site = build(slider + "transfer = true")
    shipped = np.frombuffer(bytes_of(site, manifest_of(site).sliders[0].vectors), "<f4")
    assert 0 < np.linalg.norm(shipped) < 1e4


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        (REFUSAL + "layer = 3", "'refusal', `layer`: There is no layer 3"),
        (PIRATE, "'pirate', `pairs`: .*few"),
        (f'examples = ["{"x y z " * 100}"]\ncontext_length = 128', "`examples` number 1 has"),
        (
            f'context_length = 128\nexamples = ["Hi"]\n{REFUSAL}low_example = "{"x y z " * 100}"',
            "'refusal', `low_example` has",
        ),
        ('templates = "."', "`templates`: .* holds neither"),
    ],
    ids=["layer", "pairs", "examples", "low_example", "templates"],
)
def test_a_mistake_in_what_the_file_names_stops_the_build_first(tiny_qwen2, tmp_path, news, toml, message):
    write_pirate(tmp_path, rows=1)
    with pytest.raises(SteerscopeError, match=message):
        build_site(tiny_qwen2, tmp_path / "dist", toml)
    assert news == []


def test_prompts_that_the_pairs_use_stop_the_build_first(tiny_qwen2, tmp_path, news):
    write_pirate(tmp_path)
    (tmp_path / "prompts.txt").write_text("\n".join(f"Where is ship {n}?" for n in range(20)))
    with pytest.raises(SteerscopeError, match=r"`prompts`: .* that its pairs do not use"):
        build_site(tiny_qwen2, tmp_path / "dist", PIRATE + 'prompts = "prompts.txt"')
    assert news == []


def test_another_architecture_is_refused_without_its_weights(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(SteerscopeError, match=r"`model`: .*'gpt2'"):
        build_site(tmp_path, tmp_path / "dist")


def test_a_full_disk_leaves_the_last_site_and_a_usable_cache(build, tmp_path, monkeypatch, news):
    before = snapshot(build())
    news.clear()
    with monkeypatch.context() as patch:

        def write_runtime(site):
            (site / "half").write_text("half")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        patch.setattr(bundled, "write_runtime", write_runtime)
        with pytest.raises(SteerscopeError, match="disk is full"):
            build('title = "New"\nslider = []')
    assert snapshot(tmp_path / "dist") == before
    assert [path.name for path in tmp_path.glob("*/")] == ["dist"]
    assert (snapshot(build()), news) == (before, [])


def test_changed_code_is_published_under_new_names(build, tmp_path, monkeypatch):
    old = manifest_of(build()).scripts
    monkeypatch.setattr(bundled, "BUNDLE", shutil.copytree(bundled.BUNDLE, tmp_path / "bundle"))
    with (tmp_path / "bundle/scripts/worker.js").open("a") as worker:
        worker.write("// mended")
    site = build()
    new = manifest_of(site).scripts
    assert not set(old) & set(new)
    for entry in ("index.html", "steerscope.js"):
        assert new[0].partition("/")[0] in (site / entry).read_text()


def test_a_template_of_ones_own_is_used_and_escaped(build, tmp_path):
    (tmp_path / "mine").mkdir()
    own = '{% extends "steerscope/index.html.j2" %}{% block footer %}By {{ config.title }}{% endblock %}'
    (tmp_path / "mine/index.html.j2").write_text(own)
    page = (build('title = "<b>"\ntemplates = "mine"\nslider = []') / "index.html").read_text()
    assert "By &lt;b&gt;" in page and "page.js" in page and "<b>" not in page


def test_a_mistake_in_a_templates_expression_names_the_template(build, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/index.html.j2").write_text('{{ manifest.network.layers + " layers" }}')
    with pytest.raises(SteerscopeError, match=r"`templates`: .*index.html.j2: unsupported operand"):
        build('templates = "mine"\nslider = []')


def test_the_models_licence_and_the_scripts_are_credited(tiny_llama, tmp_path):
    model = shutil.copytree(tiny_llama, tmp_path / "lent")
    (model / "README.md").write_text("---\nlicense: cc-by-4.0\n---\n")
    (model / "LICENSE").write_text("Name the lender.")
    built = build_project(
        open_project(write_config(tmp_path, model, SMALL + "slider = []"), True), tmp_path / "dist"
    )
    credits = (built.folder / "licences.txt").read_text()
    assert all(
        part in credits for part in ("lent", "cc-by-4.0", "Name the lender.", "onnxruntime-web", "preact")
    )
    assert all(part in summarise(built) for part in ("cc-by-4.0", "preview", "makes public", " MB"))
