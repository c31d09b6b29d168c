from build.manifest_types import TARGET, typescript


def test_the_typescript_types_match_the_manifest():
    assert TARGET.read_text() == typescript(), "Run .venv/bin/python -m build.manifest_types"
