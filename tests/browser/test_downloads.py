"""Downloading and storing a model, through the real engine, from a host that misbehaves."""

import pytest

from tests.support.browser import new_visitor
from tests.support.hosts import Reply, cut_halfway, flip_a_bit, html_instead, serve, status
from tests.support.visits import (
    LOAD_AND_REPLY,
    call_module,
    copy_site,
    downloaded,
    load_and_reply,
    weight_paths,
)

CPU = {"backend": "cpu"}


@pytest.fixture(scope="module")
def site(tiny_site, tmp_path_factory):
    site = copy_site(tiny_site, tmp_path_factory.mktemp("sites") / "many-chunks", chunk_bytes=2**15)
    assert len(weight_paths(site)) > 8
    return site


@pytest.fixture(scope="module")
def right_ids(browser, tiny_site):
    with serve(tiny_site) as host, new_visitor(browser) as visitor:
        return load_and_reply(visitor.new_page(), host.blank_url)["ids"]


@pytest.fixture
def host(site):
    with serve(site) as host:
        yield host


def test_a_model_is_downloaded_once_and_can_be_freed(page, host, right_ids):
    page.goto(host.blank_url)
    plan = call_module(page, "plan", CPU)
    assert plan["downloadBytes"] == plan["totalBytes"]
    assert downloaded(host) == []

    first = load_and_reply(page)
    assert (first["ids"], first["cached"]) == (right_ids, True)
    assert call_module(page, "storedBytes") == plan["totalBytes"]
    assert call_module(page, "plan", CPU)["downloadBytes"] == 0
    assert downloaded(host)

    assert load_and_reply(page, host.blank_url)["ids"] == right_ids
    assert downloaded(host) == []

    call_module(page, "freeStorage")
    assert call_module(page, "storedBytes") == 0
    assert call_module(page, "plan", CPU) == plan


def test_cut_corrupt_and_refused_chunks_are_retried_without_inflating_progress(page, host, site, right_ids):
    spoilt = weight_paths(site)[:3]
    for path, spoil in zip(spoilt, [cut_halfway, flip_a_bit, status(503)], strict=True):
        host.fail(path, spoil, times=1)

    result = load_and_reply(page, host.blank_url)

    assert result["ids"] == right_ids
    assert [host.requests.count(path) for path in spoilt] == [2, 2, 2]
    loaded = [report["loadedBytes"] for report in result["progress"]]
    assert loaded == sorted(set(loaded))
    assert loaded[-1] == call_module(page, "storedBytes")


def test_an_interrupted_download_resumes_and_keeps_nothing_partial(page, host, site, right_ids):
    *_, last = weight_paths(site)
    host.fail(last, cut_halfway)
    failure = load_and_reply(page, host.blank_url)
    assert failure["code"] == "download"
    assert last in failure["message"]
    assert call_module(page, "plan", CPU)["downloadBytes"] == (site / last).stat().st_size

    host.mend()
    downloaded(host)
    assert load_and_reply(page, host.blank_url)["ids"] == right_ids
    assert downloaded(host) == [last]


@pytest.mark.parametrize(("spoil", "words"), [(html_instead, "hash check"), (status(404), "status 404")])
def test_a_wrong_answer_names_the_file_and_is_not_remembered(page, host, site, right_ids, spoil, words):
    path = weight_paths(site)[1]
    host.fail(path, spoil)
    failure = load_and_reply(page, host.blank_url)
    assert failure["code"] == "download"
    assert path in failure["message"]
    assert words in failure["message"]

    host.mend()
    assert load_and_reply(page, host.blank_url)["ids"] == right_ids


def test_a_web_page_in_place_of_the_manifest_is_named(page, host):
    host.fail("manifest.json", html_instead)
    assert "manifest.json is not a Steerscope manifest" in load_and_reply(page, host.blank_url)["message"]


def test_two_tabs_share_one_download(context, host, right_ids):
    tabs = [context.new_page(), context.new_page()]
    for tab in tabs:
        tab.goto(host.blank_url)
    for tab in tabs:
        tab.evaluate(f"() => {{ globalThis.visit = ({LOAD_AND_REPLY})(); }}")

    assert [tab.evaluate("visit")["ids"] for tab in tabs] == [right_ids, right_ids]
    paths = downloaded(host)
    assert len(paths) == len(set(paths))


def test_a_browser_without_the_cache_api_runs_uncached(page, host, right_ids):
    page.add_init_script("delete window.caches")
    removal = b"delete WorkerGlobalScope.prototype.caches;"
    host.fail("*/worker.js", lambda reply: Reply(body=removal + reply.body, headers=reply.headers))
    result = load_and_reply(page, host.blank_url)
    assert (result["ids"], result["cached"]) == (right_ids, False)
    assert call_module(page, "storedBytes") == 0
    assert call_module(page, "plan", CPU)["downloadBytes"] > 0


def test_republishing_clears_the_old_weights_but_not_a_siblings(page, host, site, right_ids, tmp_path):
    host.publish(site, "/lab/demo/sibling/")
    sibling_url = f"{host.url}sibling/blank"
    load_and_reply(page, sibling_url)
    load_and_reply(page, host.blank_url)
    one_model = call_module(page, "storedBytes")

    newer = copy_site(site, tmp_path / "newer", chunk_bytes=3 * 2**15)
    host.publish(newer)
    downloaded(host)
    assert load_and_reply(page, host.blank_url)["ids"] == right_ids
    assert set(downloaded(host)) == set(weight_paths(newer)) - set(weight_paths(site))
    assert call_module(page, "storedBytes") == one_model

    call_module(page, "freeStorage")
    page.goto(sibling_url)
    assert call_module(page, "storedBytes") == one_model


def test_old_scripts_refuse_a_newer_site(page, host, site, tmp_path):
    page.goto(host.blank_url)
    call_module(page, "plan", CPU)
    host.publish(copy_site(site, tmp_path / "newer", scripts=["scripts-newer/steerscope.js"]))
    assert "has been updated" in load_and_reply(page)["message"]


def test_an_open_page_refuses_a_site_whose_sliders_have_changed(page, host, site, tmp_path):
    page.goto(host.blank_url)
    call_module(page, "plan", CPU)
    host.publish(copy_site(site, tmp_path / "newer", sliders=[]))
    assert "has been updated" in load_and_reply(page)["message"]
    assert "ids" in load_and_reply(page, host.blank_url)


def test_a_runtime_script_that_does_not_arrive_is_a_failed_download(page, host):
    host.fail("*/chunks/ort*", html_instead)
    assert load_and_reply(page, host.blank_url)["code"] == "download"
