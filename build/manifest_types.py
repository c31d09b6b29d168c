"""Rewrites web/src/manifest.ts from the manifest's schema: `.venv/bin/python -m build.manifest_types`."""

import json
import subprocess
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from steerscope.site.manifest import Manifest, Recording

WEB = Path(__file__).parent.parent / "web"
TARGET = WEB / "src/manifest.ts"
BANNER = "// Generated from site/manifest.py by `python -m build.manifest_types`. Do not edit."


class PlainSchema(GenerateJsonSchema):
    """The dialect from which json2ts makes readable types."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def tuple_schema(self, schema: Any) -> dict[str, Any]:
        described = super().tuple_schema(schema)
        if "prefixItems" in described:
            described["items"] = described.pop("prefixItems")
        return described


def typescript() -> str:
    models = (Manifest, Recording)
    _, schema = models_json_schema(
        [(model, "serialization") for model in models], schema_generator=PlainSchema
    )
    definitions = schema["$defs"]
    for definition in definitions.values():
        for field in definition["properties"].values():
            # json2ts copies a type under a new name wherever a reference to it has a description.
            if "$ref" in field and "description" in field:
                field["allOf"] = [{"$ref": field.pop("$ref")}]
    files = {"anyOf": [{"$ref": f"#/$defs/{model.__name__}"} for model in models], "title": "SiteFile"}
    json2ts = WEB / "node_modules/json-schema-to-typescript/dist/src/cli.js"
    command = ["node", str(json2ts), "--bannerComment", BANNER]
    return subprocess.check_output(command, input=json.dumps(schema | files), encoding="utf-8", cwd=WEB)


if __name__ == "__main__":
    TARGET.write_text(typescript(), encoding="utf-8")
