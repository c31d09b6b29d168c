"""`steerscope serve` and `steerscope keys`."""

import pytest

from steerscope.errors import SteerscopeError
from steerscope.server import Settings
from steerscope.server.hosting import check_settings
from steerscope.server.keys import KeyRing
from tests.server.clients import Client
from tests.support.commands import run
from tests.support.server import serve_command


def test_listening_beyond_loopback_needs_a_valid_key(tmp_path):
    with pytest.raises(SteerscopeError, match="needs API keys"):
        run("serve", tmp_path / "no model", "--host", "0.0.0.0", "--artifacts", tmp_path)
    settings = Settings(str(tmp_path), keys=str(tmp_path / "keys.json"))
    with pytest.raises(SteerscopeError, match="no valid key"):
        check_settings(settings, "0.0.0.0")
    KeyRing(settings.keys).add("ada")
    check_settings(settings, "0.0.0.0")


def test_keys_are_added_limited_revoked_and_listed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    secret = run("keys", "add", "ada", "--tokens", 1000, "--storage-mb", 5).strip()
    assert KeyRing("keys.json").find(secret).storage_quota == 5_000_000
    run("keys", "limit", "ada", "--storage-mb", -1)
    run("keys", "revoke", "ada")
    assert run("keys", "list").splitlines()[1].split() == ["ada", "revoked", "1,000", "no", "limit"]
    for arguments, message in {
        ("add", "ada"): "already",
        ("add", "../x"): "a-z",
        ("revoke", "bo"): "no key",
        ("list", "--keys", "kyes.json"): "no file kyes.json",
    }.items():
        with pytest.raises(SteerscopeError, match=message):
            run("keys", *arguments)


def test_a_keys_file_saved_with_a_byte_order_mark_is_read(tmp_path):
    file = tmp_path / "keys.json"
    secret = KeyRing(str(file)).add("ada")
    file.write_text(file.read_text(), "utf-8-sig")
    assert KeyRing(str(file)).find(secret).name == "ada"


def test_shutdown_finishes_a_reply_and_the_log_holds_no_prompt_or_key(
    tiny_llama, model, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    keys, log = tmp_path / "keys.json", tmp_path / "log"
    secret = KeyRing(str(keys)).add("ada")
    with serve_command(tiny_llama, "--keys", keys, "--artifacts", tmp_path, log=log) as (url, process):
        client = Client(url, secret)
        client.http.get(f"/v1/models?api_key={secret}")
        endless = dict.fromkeys(model.end_ids, -100)
        stream = client.chat("My diagnosis", stream=True, max_completion_tokens=400, logit_bias=endless)
        assert "/v1/chat/completions" not in log.read_text()  # it is still being written
        process.terminate()
        *tokens, last = list(stream)[1:]
        assert (len(tokens), last.choices[0].finish_reason, process.wait(30)) == (399, "length", 0)

    logged = log.read_text()
    assert "POST /v1/chat/completions 200" in logged and " ada" in logged
    assert secret not in logged and "diagnosis" not in logged
    imported = {line.rpartition("|")[2].strip() for line in logged.splitlines()}
    assert "uvicorn" in imported and "ray" not in imported
