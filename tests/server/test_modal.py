"""The deployment file, as far as the real `modal` package goes without an account."""

import logging

import pytest
from starlette.testclient import TestClient

from deploy import modal_app
from steerscope.server.keys import KeyRing


@pytest.mark.filterwarnings("ignore:.*executing locally")
def test_the_function_builds_the_application_with_the_secrets_keys(tiny_llama, tmp_path, monkeypatch):
    secret = KeyRing(str(tmp_path / "keys.json")).add("ada")
    monkeypatch.setenv("STEERSCOPE_KEYS", (tmp_path / "keys.json").read_text())
    monkeypatch.setattr(modal_app, "MODEL", str(tiny_llama))
    monkeypatch.setattr(modal_app, "ARTIFACTS", str(tmp_path / "artifacts"))
    monkeypatch.setattr("steerscope.server.errors.log", logging.getLogger("unused"))
    request = {"model": tiny_llama.name, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2}

    with TestClient(modal_app.server.local(), base_url="https://lab.example") as client:  # in-process
        assert client.post("/v1/chat/completions", json=request).status_code == 401
        reply = client.post(
            "/v1/chat/completions", json=request, headers={"Authorization": f"Bearer {secret}"}
        )
    assert reply.json()["steerscope"]["precision"] == "bfloat16"
