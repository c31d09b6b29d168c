"""The server on Modal. This file has been checked against the `modal` package, but has not been deployed.

steerscope keys add ada
modal secret create steerscope STEERSCOPE_KEYS="$(cat keys.json)"
modal deploy deploy/modal_app.py
"""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import modal

if TYPE_CHECKING:
    from fastapi import FastAPI

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"  # add @COMMIT to pin its weights
GPU = "H100"
ARTIFACTS = "/data/artifacts"
# Containers do not see each other's writes to a volume. For more than one, put ARTIFACTS in an object store.
CONTAINERS = 1

CHECKOUT = Path(__file__).resolve().parent.parent

image = (
    modal.Image.debian_slim(python_version="3.12")
    .add_local_file(CHECKOUT / "requirements.lock", "/requirements.lock", copy=True)
    .pip_install_from_pyproject(
        str(CHECKOUT / "pyproject.toml"), ["serve"], extra_options="-c /requirements.lock"
    )
    .env({"HF_HOME": "/data/weights", "XDG_CACHE_HOME": "/data/cache"})
    .add_local_dir(
        CHECKOUT / "pipeline" / "steerscope", "/root/steerscope", ignore=["site", "**/__pycache__"]
    )
)
app = modal.App("steerscope", image=image)


@app.function(
    gpu=GPU,
    volumes={"/data": modal.Volume.from_name("steerscope", create_if_missing=True)},
    secrets=[modal.Secret.from_name("steerscope", required_keys=["STEERSCOPE_KEYS"])],
    max_containers=CONTAINERS,
    startup_timeout=1800,
    scaledown_window=600,
)
@modal.concurrent(max_inputs=1000)
@modal.asgi_app()
def server() -> "FastAPI":
    from steerscope import load
    from steerscope.server import Settings, create_app
    from steerscope.server.errors import log_requests
    from steerscope.server.hosting import check_settings

    keys = Path(tempfile.mkdtemp(), "keys.json")
    keys.write_text(os.environ["STEERSCOPE_KEYS"])
    # Half of max_inputs, so that one key's flood leaves the others room to reach the container.
    settings = Settings(ARTIFACTS, keys=str(keys), max_queued=500)
    check_settings(settings, "0.0.0.0")
    log_requests()
    return create_app(load(MODEL, dtype="bfloat16"), settings)
