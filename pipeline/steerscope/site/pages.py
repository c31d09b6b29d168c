"""The site's HTML and its credits."""

from pathlib import Path

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from steerscope.errors import SteerscopeError
from steerscope.model.checkpoint import Checkpoint
from steerscope.site.bundled import BUNDLE
from steerscope.site.config import SiteConfig
from steerscope.site.manifest import Manifest

PAGES = ("index.html", "404.html")


def load_templates(config: SiteConfig) -> dict[str, jinja2.Template]:
    """The user's templates come first. They reach the built-in ones as steerscope/NAME."""
    built_in = jinja2.FileSystemLoader(BUNDLE / "templates")
    own = jinja2.FileSystemLoader(config.templates or [], encoding="utf-8-sig")
    loader = jinja2.ChoiceLoader([jinja2.PrefixLoader({"steerscope": built_in}), own, built_in])
    environment = SandboxedEnvironment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    names = [f"{page}.j2" for page in PAGES]
    if config.templates and not set(names) & set(own.list_templates()):
        raise SteerscopeError(f"`templates`: {config.templates} holds neither {' nor '.join(names)}.")
    try:
        return {page: environment.get_template(name) for page, name in zip(PAGES, names, strict=True)}
    except jinja2.TemplateSyntaxError as error:
        raise SteerscopeError(
            f"`templates`: {error.filename}, line {error.lineno}: {error.message}"
        ) from None
    except UnicodeDecodeError:
        raise SteerscopeError(f"`templates`: the files in {config.templates} must be UTF-8 text.") from None


def write_pages(
    site: Path, templates: dict[str, jinja2.Template], config: SiteConfig, manifest: Manifest, scripts: str
) -> None:
    """Renders `templates` into `site`. Each gets `config`, `manifest` and the folder name `scripts`."""
    for page, template in templates.items():
        try:
            html = template.render(manifest=manifest, config=config, scripts=scripts)
        except RecursionError:
            raise SteerscopeError(
                f'`templates`: {template.filename} extends itself. Extend "steerscope/{page}.j2" instead.'
            ) from None
        except Exception as error:  # a template's expressions can raise anything that Python's can
            raise SteerscopeError(f"`templates`: {template.filename}: {error}") from None
        (site / page).write_text(html, encoding="utf-8")


def write_licences(site: Path, checkpoint: Checkpoint, licence: str | None) -> None:
    """Writes into `site` the licences of `checkpoint` and of the software. `licence` is site.toml's."""
    parts = [
        "The weights on this site are a modified copy of this model: Steerscope quantised them to 4 bits.",
        _credit(checkpoint, licence),
        "=" * 80,
        "The site's software and fonts:",
        (BUNDLE / "licences.txt").read_text(encoding="utf-8"),
    ]
    # Hosts send text files with no character set, and then only this mark tells browsers that it is UTF-8.
    (site / "licences.txt").write_text("\n\n".join(parts) + "\n", encoding="utf-8-sig")


def _credit(checkpoint: Checkpoint, licence: str | None) -> str:
    about = checkpoint.licence
    lines = [
        checkpoint.name,
        about.url and f"{about.url}/tree/{checkpoint.revision}",
        f"Licence: {licence or about.name or 'not stated'}",
        about.text and f"\n{about.text}",
        checkpoint.base and f"\nIt adapts this model:\n\n{_credit(checkpoint.base, None)}",
    ]
    return "\n".join(line for line in lines if isinstance(line, str) and line)
