"""The same folder, unchanged, on the hosts and in the browsers that people use."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.support.browser import new_visitor
from tests.support.firefox import needs_firefox, run_in_firefox
from tests.support.hosts import HOSTS, Habits, serve
from tests.support.visits import LOAD_AND_REPLY, copy_site, downloaded, load_and_reply

NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {{}}
http {{
  include /etc/nginx/mime.types;
  default_type application/octet-stream;
  access_log off;
  {temporary_folders}
  server {{
    listen 127.0.0.1:{port};
    location /lab/demo/ {{ alias {site}/; }}
  }}
}}
"""


@pytest.fixture(scope="module")
def right_ids(browser, tiny_site):
    with serve(tiny_site, prefix="/") as host, new_visitor(browser) as visitor:
        return load_and_reply(visitor.new_page(), host.url)["ids"]


@contextmanager
def nginx(site, scratch):
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    folders = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (scratch / "nginx.conf").write_text(NGINX_CONFIG.format(port=port, site=site, temporary_folders=folders))
    with subprocess.Popen(["nginx", "-p", scratch, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            # It writes this file once it listens.
            while not (scratch / "nginx.pid").exists():
                assert process.poll() is None
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}/lab/demo/"
        finally:
            process.terminate()


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
def test_a_site_runs_on_nginx(page, tiny_site, right_ids, tmp_path):
    with nginx(tiny_site, tmp_path) as url:
        assert load_and_reply(page, url)["ids"] == right_ids


@pytest.mark.parametrize("name", HOSTS)
def test_a_site_runs_within_each_hosts_limits(page, tiny_site, right_ids, name):
    with serve(tiny_site, habits=HOSTS[name]) as host:
        assert load_and_reply(page, host.url)["ids"] == right_ids
        assert page.request.get(f"{host.url}assets/missing").status == 404
        assert all(not path.startswith("/") for path in host.requests), "a request left the site's folder"


def test_weights_may_lie_at_another_url(page, tiny_site, right_ids, tmp_path):
    with serve(tiny_site, "/files/", Habits(cors=True)) as store:
        site = copy_site(tiny_site, tmp_path / "site", assetsUrl=store.url)
        shutil.rmtree(site / "assets")
        with serve(site) as host:
            store.habits = Habits(cors=False)
            assert "CORS" in load_and_reply(page, host.blank_url)["message"]
            store.habits = Habits(cors=True)
            assert load_and_reply(page)["ids"] == right_ids
            assert downloaded(host) == []


@needs_firefox
def test_firefox_gives_the_same_reply_on_both_back_ends(tiny_site, right_ids):
    visit = f"""async (siteUrl) => {{
      const visit = {LOAD_AND_REPLY};
      return [await visit(siteUrl), await visit(siteUrl, {{ backend: "webgpu", precision: "float32" }})];
    }}"""
    on_cpu, on_gpu = run_in_firefox(tiny_site, visit)
    assert (on_cpu.get("ids"), on_cpu.get("cached")) == (right_ids, True), on_cpu
    assert (on_gpu.get("ids"), on_gpu.get("replay")) == (right_ids, True), on_gpu
