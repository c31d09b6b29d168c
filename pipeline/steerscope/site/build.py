"""The whole build: check the project, run the stages whose inputs have changed, and publish."""

import errno
import os
from dataclasses import dataclass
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
from steerscope.site.evidence import render_evidence
from steerscope.site.manifest import Example, Manifest, Page, Recording, Source
from steerscope.site.offline import stamp_offline_worker
from steerscope.site.project import Project
from steerscope.site.recordings import DECODING, DRAFT_REPLY_TOKENS, REPLY_TOKENS, ExampleRecorder, Runs
from steerscope.site.sliders import (
    build_slider,
    check_sliders,
    checked_entry,
    measure_calibration,
    stored_calibration,
)
from steerscope.source import code_digest


@dataclass(frozen=True)
class BuiltSite:
    """A finished build, and what its summary reports."""

    folder: Path
    manifest: Manifest
    calibrations: dict[str, Calibration]
    check: Check | None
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
    recorder = ExampleRecorder(shipped, config.examples, DRAFT_REPLY_TOKENS if quick else REPLY_TOKENS)
    recorder.check_examples(project.context_length)

    tokenizer = network.tokenizer_stage(shipped)
    graphs = network.network_stage(shipped, project.context_length)
    lenses = network.lenses_stage(shipped)
    calibrations = {s.name: found for s in project.subjects if (found := _calibration(s, project))}
    sliders = [build_slider(subject, calibrations.get(subject.name), shipped) for subject in project.subjects]
    check = check_sliders(sliders, shipped)
    unsteered = recorder.unsteered()
    steered = {slider.entry.name: recorder.steered(slider.entry, slider.direction) for slider in sliders}
    stages: list[Stage[Any]] = [tokenizer, graphs, lenses, unsteered, *steered.values()]
    stages += [slider.stage for slider in sliders]

    with publish.replacing(out) as site:
        for stage in filter(None, [*stages, _card(project, unsteered)]):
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
            sliders=[checked_entry(slider.entry, check) for slider in sliders],
            page=_page(project, unsteered, steered),
        )
        (site / "manifest.json").write_text(manifest.model_dump_json(), encoding="utf-8")
        (site / ".nojekyll").touch()
        pages.write_pages(site, templates, config, manifest, scripts.name)
        pages.write_licences(site, shipped.checkpoint, config.licence)
        publish.copy_files(_evidence(project, manifest, calibrations, check).public, site)
        stamp_offline_worker(site)
    return BuiltSite(out, manifest, calibrations, check, quick)


def _calibration(subject: Subject, project: Project) -> Calibration | None:
    where = (subject, project.shipped, project.calibration_folder)
    return stored_calibration(*where) or (
        None if project.quick else measure_calibration(*where, effort.STANDARD)
    )


def _source(project: Project) -> Source:
    checkpoint = project.shipped.checkpoint
    return Source(
        name=checkpoint.name,
        revision=checkpoint.revision,
        fingerprint=checkpoint.fingerprint,
        licence=project.config.licence or checkpoint.licence.name,
        url=checkpoint.licence.url,
    )


def _page(project: Project, unsteered: Stage[Runs], steered: dict[str, Stage[Runs]]) -> Page:
    config = project.config
    examples = [
        Example(
            prompt=prompt,
            prompt_run=unsteered.value[index][0],
            unsteered=unsteered.value[index][1],
            steered={name: runs.value[index] for name, runs in steered.items()},
        )
        for index, prompt in enumerate(config.examples)
    ]
    return Page(
        title=config.title,
        description=config.description,
        accent=config.accent,
        narrator=config.narrator,
        examples=examples,
    )


def _card(project: Project, unsteered: Stage[Runs]) -> Stage[None]:
    def make(folder: Path) -> None:
        from steerscope.site.card import draw_card

        replies = {
            prompt: Recording.model_validate_json((unsteered.public / reply.path).read_bytes())
            for prompt, (_, reply) in zip(config.examples, unsteered.value, strict=True)
        }
        layers = project.shipped.checkpoint.identity.layers
        draw_card(folder / "public/card.png", config.title, config.accent, replies, layers)

    config = project.config
    inputs = [
        config.title,
        config.accent,
        unsteered.value,
        config.examples,
        code_digest("site/card.py", "site/manifest.py"),
    ]
    return run_stage("card", inputs, NoneType, make)


def _evidence(
    project: Project, manifest: Manifest, calibrations: dict[str, Calibration], check: Check | None
) -> Stage[None]:
    def make(folder: Path) -> None:
        render_evidence(folder / "public", manifest, *findings)

    findings = (calibrations, project.shipped.fidelity, check, project.shipped.digest)
    code = code_digest("evaluation", "display", "site/evidence.py", "site/bundle/templates/evidence.html.j2")
    return run_stage("evidence", [manifest, findings, code], NoneType, make)
