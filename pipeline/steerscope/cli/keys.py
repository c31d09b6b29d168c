"""`steerscope keys add | list | limit | revoke | rotate`"""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.table import Table

from steerscope import progress
from steerscope.cli.serve import require_extra
from steerscope.errors import SteerscopeError

if TYPE_CHECKING:
    from steerscope.server.keys import KeyRing

keys_app = typer.Typer(help="Manage a server's API keys. Changes act at once.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="Whose key it is, in lower case.")]
File = Annotated[str, typer.Option("--keys", help="The file of keys, or its fsspec URL.")]
Tokens = Annotated[int | None, typer.Option(min=-1, help="Prompt and reply tokens in all; -1 for no limit.")]
Storage = Annotated[int | None, typer.Option(min=-1, help="Megabytes of artifacts; -1 for no limit.")]

DEFAULT_FILE = "keys.json"
MEGABYTE = 10**6


@keys_app.command()
def add(name: Name, keys: File = DEFAULT_FILE, tokens: Tokens = None, storage_mb: Storage = None) -> None:
    """Make a key, and print its secret."""
    _show_once(_ring(keys).add(name, **_quotas(tokens, storage_mb)), keys)


@keys_app.command("list")
def list_keys(keys: File = DEFAULT_FILE) -> None:
    """List the keys and their quotas."""
    if not (ring := _ring(keys)).exists():
        raise SteerscopeError(f"There is no file {keys}. Name yours with --keys, or make it with `keys add`.")
    table = Table("name", "state", "tokens", "storage (MB)", box=None)
    for key in ring.read():
        tokens = "no limit" if key.token_quota is None else f"{key.token_quota:,}"
        storage = "no limit" if key.storage_quota is None else f"{key.storage_quota / MEGABYTE:,g}"
        table.add_row(key.name, "revoked" if key.revoked else "valid", tokens, storage)
    Console().print(table)


@keys_app.command()
def limit(name: Name, keys: File = DEFAULT_FILE, tokens: Tokens = None, storage_mb: Storage = None) -> None:
    """Change a key's quotas."""
    if not (quotas := _quotas(tokens, storage_mb)):
        raise typer.BadParameter("Give --tokens, --storage-mb or both.")
    _ring(keys).update(name, **quotas)


@keys_app.command()
def revoke(name: Name, keys: File = DEFAULT_FILE) -> None:
    """Refuse a key from now on. Its artifacts are kept."""
    _ring(keys).revoke(name)


@keys_app.command()
def rotate(name: Name, keys: File = DEFAULT_FILE) -> None:
    """Replace a key's secret, revoked or not. Its artifacts and usage are kept."""
    _show_once(_ring(keys).rotate(name), keys)


def _ring(file: str) -> "KeyRing":
    require_extra("serve")
    from steerscope.server.keys import KeyRing

    return KeyRing(file)


def _quotas(tokens: int | None, storage_mb: int | None) -> dict[str, int | None]:
    given = {"token_quota": tokens, "storage_quota": storage_mb and storage_mb * MEGABYTE}
    return {name: None if quota < 0 else quota for name, quota in given.items() if quota is not None}


def _show_once(secret: str, file: str) -> None:
    typer.echo(secret)
    progress.say(f"{file} keeps only its hash, so it cannot be shown again.")
