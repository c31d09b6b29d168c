"""The command line, run inside the test's process."""

from typer.testing import CliRunner

from steerscope.cli import app


def run(*arguments):
    """Returns standard output. A user's mistake is raised as SteerscopeError."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
