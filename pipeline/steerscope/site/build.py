"""The whole build: check the project, run the stages whose inputs have changed, and publish."""

import errno
import os
from dataclasses import dataclass, replace
from pathlib import Path
from types import NoneType
from typing import Any

from safetensors import SafetensorError

from steerscope.errors import SteerscopeError
from steerscope.evaluation import Calibration, Subject, effort
from steerscope.evaluation.check import Check
from steerscope.folders import cache_folder
from steerscope.site import bundled, cache, network, pages, publish
from steerscope.site.cache import Stage, run_stage
from steerscope.site.controls import list_controls
from steerscope.site.evidence import Findings, render_evidence, sample_step
from steerscope.site.examples import (
    Examples,
    choose_opening,
    other_lenses_recordings,
    reading_layers,
    record_examples,
    write_examples,
)
from steerscope.site.manifest import Example, Manifest, Page, Recording, Source, Words
from steerscope.site.offline import stamp_offline_worker
from steerscope.site.project import Project
from steerscope.site.recordings import DECODING, DRAFT_REPLY_TOKENS, REPLY_TOKENS, Recorder, check_prompts
from steerscope.site.showcases import choose_showcases, list_unshown
from steerscope.site.sliders import (
    BuiltSlider,
    build_slider,
    build_word_slider,
    check_sliders,
    checked_entry,
    measure_calibration,
    stored_calibration,
)
from steerscope.site.words import describe_words, word_calibration
from steerscope.source import code_digest


@dataclass(frozen=True)
class BuiltSite:
    """A finished build, and what its summary reports."""

    folder: Path
    manifest: Manifest
    calibrations: dict[str, Calibration]
    check: Check | None
    unshown: list[str]
    """The controls for which no example was found."""
    quick: bool


def build_site(project: Project, out: Path) -> BuiltSite:
    """Builds `project` into the folder `out`, which is replaced only once the new site is whole."""
    publish.check_replaceable(out)
    bundled.check_bundle()
    try:
        built = _build(project, out)
    except (OSError, SafetensorError) as error:
        # safetensors keeps only the system's words.
        if not any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            raise
        raise SteerscopeError(
            f"The disk is full. {out} is as it was, and finished stages are kept in {cache_folder()} "
            "(STEERSCOPE_CACHE moves that). Free some space and build again."
        ) from error
    cache.forget_unused()
    return built


def _build(project: Project, out: Path) -> BuiltSite:
    config, shipped, quick = project.config, project.shipped, project.quick
    templates = pages.load_templates(config)
    reply_tokens = DRAFT_REPLY_TOKENS if quick else REPLY_TOKENS
    check_prompts(shipped, config.prompts, reply_tokens, project.context_length)

    tokenizer = network.tokenizer_stage(shipped)
    graphs = network.network_stage(shipped, project.context_length)
    qualities = network.measure_lenses(shipped)
    lenses = network.lenses_stage(shipped, qualities)
    word_results = word_calibration(shipped, measure=not quick)
    words = describe_words(config, shipped, word_results)
    calibrations = {s.name: found for s in project.subjects if (found := _calibration(s, project))}
    sliders = _sliders(project, calibrations, words)
    check = check_sliders(sliders, shipped)
    sliders = [replace(slider, entry=checked_entry(slider.entry, check)) for slider in sliders]
    controls = list_controls(config, sliders, words, shipped)
    layers = reading_layers(controls, graphs.value.default_layer, words)
    recorder = Recorder(shipped, reply_tokens, project.context_length, layers)
    examples = record_examples(config.examples, choose_showcases(controls, recorder), controls, recorder)
    stages: list[Stage[Any]] = [tokenizer, graphs, lenses, *(slider.stage for slider in sliders)]

    with publish.replacing(out) as site:
        for stage in stages:
            publish.copy_files(stage.public, site)
        scripts = bundled.write_scripts(site)
        manifest = Manifest(
            source=_source(project),
            assets_url=config.weights_url,
            scripts=[f"{scripts.name}/{name}" for name in sorted(publish.files_under(scripts))],
            network=graphs.value,
            tokenizer=tokenizer.value,
            runtime=bundled.write_runtime(site),
            decoding=DECODING,
            lenses=lenses.value,
            default_lens=shipped.default_lens,
            words=words,
            sliders=[slider.entry for slider in sliders],
            page=_page(project, examples, write_examples(examples, lenses.value, site)),
        )
        (site / "manifest.json").write_text(manifest.model_dump_json(), encoding="utf-8")
        (site / ".nojekyll").touch()
        pages.write_pages(site, templates, config, manifest, scripts.name)
        pages.write_licences(site, shipped.checkpoint, config.licence)
        publish.copy_files(_card(manifest, site).public, site)
        step = sample_step(site, manifest)
        findings = Findings(
            calibrations, check, word_results, qualities, step, shipped.fidelity, shipped.digest
        )
        publish.copy_files(_evidence(manifest, findings).public, site)
        stamp_offline_worker(site, without=other_lenses_recordings(manifest))
    return BuiltSite(out, manifest, calibrations, check, list_unshown(controls, examples.showcases), quick)


def _calibration(subject: Subject, project: Project) -> Calibration | None:
    where = (subject, project.shipped, project.calibration_folder)
    return stored_calibration(*where) or (
        None if project.quick else measure_calibration(*where, effort.STANDARD)
    )


def _sliders(
    project: Project, calibrations: dict[str, Calibration], words: Words | None
) -> list[BuiltSlider]:
    subjects, shipped = {subject.name: subject for subject in project.subjects}, project.shipped
    return [
        build_word_slider(slider, words, shipped)
        if slider.word and words
        else build_slider(subjects[slider.name], calibrations.get(slider.name), shipped)
        for slider in project.config.sliders
    ]


def _source(project: Project) -> Source:
    checkpoint = project.shipped.checkpoint
    return Source(
        name=checkpoint.name,
        revision=checkpoint.revision,
        fingerprint=checkpoint.fingerprint,
        licence=project.config.licence or checkpoint.licence.name,
        url=checkpoint.licence.url,
    )


def _page(project: Project, examples: Examples, written: list[Example]) -> Page:
    config = project.config
    return Page(
        title=config.title,
        description=config.description,
        accent=config.accent,
        narrator=config.narrator,
        examples=written,
        showcases=examples.showcases,
        opening=choose_opening(examples, {slider.name for slider in config.sliders if slider.word}),
    )


def _card(manifest: Manifest, site: Path) -> Stage[None]:
    def make(folder: Path) -> None:
        from steerscope.site.card import draw_card

        replies = {
            prompt: Recording.model_validate_json((site / path).read_bytes()) for prompt, path in paths
        }
        draw_card(folder / "public/card.png", page.title, page.accent, replies, lens)

    page, lens = manifest.page, manifest.lenses[manifest.default_lens]
    paths = [(e.prompt, e.unsteered.paths[manifest.default_lens]) for e in page.examples if e.suggested]
    code = code_digest("site/card.py", "site/highlight.py", "site/manifest.py")
    return run_stage("card", [page.title, page.accent, paths, lens, code], NoneType, make)


def _evidence(manifest: Manifest, findings: Findings) -> Stage[None]:
    def make(folder: Path) -> None:
        render_evidence(folder / "public", manifest, findings)

    template = "site/bundle/templates/evidence.html.j2"
    code = code_digest("evaluation", "display", "methods/lenses/quality.py", "site/evidence.py", template)
    return run_stage("evidence", [manifest, findings, code], NoneType, make)
