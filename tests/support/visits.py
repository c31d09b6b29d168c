"""Visits to a built site through its public module, and altered copies of a site."""

import json
import shutil
from unittest.mock import patch

from steerscope.export import assets
from steerscope.site.offline import WORKER, stamp_offline_worker

# The CPU back end downloads and stores as WebGPU's does, and starts far sooner without a graphics card.
LOAD_AND_REPLY = """async (siteUrl, options) => {
  const { load } = await import(new URL("steerscope.js", siteUrl ?? location.href));
  const progress = [];
  try {
    const onProgress = (report) => progress.push(report);
    const model = await load({ backend: "cpu", rows: 1, onProgress, ...options });
    const ids = [];
    const messages = [{ role: "user", content: "Hello" }];
    for await (const step of model.generate({ messages, maxTokens: 4 })) ids.push(step.rows[0].id);
    model.dispose();
    return { ids, cached: model.cached, replay: model.replay, progress };
  } catch ({ code, message }) {
    return { code, message };
  }
}"""


def load_and_reply(page, url=None):
    """The reply's `ids`, with `cached` and `progress`; or the error's `code` and `message`."""
    if url:
        page.goto(url)
    return page.evaluate(LOAD_AND_REPLY)


def call_module(page, function, *args):
    return page.evaluate(
        "async ([name, args]) => (await import('./steerscope.js'))[name](...args)", [function, args]
    )


def read_manifest(site):
    return json.loads((site / "manifest.json").read_bytes())


def weight_paths(site):
    return [chunk["path"] for chunk in read_manifest(site)["network"]["weights"]["asset"]["chunks"]]


def downloaded(host):
    """The chunks that were asked for since the last call."""
    paths = [path for path in host.requests if path.startswith("assets/")]
    host.requests.clear()
    return paths


def copy_site(site, out, *, chunk_bytes=None, **manifest_fields):
    """`chunk_bytes` cuts the weights anew: a tiny model then has many chunks, each with a new name."""
    shutil.copytree(site, out)
    manifest = read_manifest(site) | manifest_fields
    if chunk_bytes:
        old_files = [out / path for path in weight_paths(site)]
        weights = b"".join(file.read_bytes() for file in old_files)
        for file in old_files:
            file.unlink()
        with patch.object(assets, "CHUNK_BYTES", chunk_bytes):
            manifest["network"]["weights"]["asset"] = assets.write_asset(weights, out).model_dump()
    (out / "manifest.json").write_text(json.dumps(manifest))
    restamp(out)
    return out


def restamp(site):
    _, _, script = (site / WORKER).read_bytes().partition(b"\n")
    (site / WORKER).write_bytes(script)
    stamp_offline_worker(site)
