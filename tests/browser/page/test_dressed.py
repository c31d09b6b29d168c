"""What site.toml sets, markup in all of it, and the narrator."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.visitor import MARKUP

KEY = "sk-not-a-real-key"


class Endpoint(BaseHTTPRequestHandler):
    def do_OPTIONS(self):
        self.answer(200, {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append((self.path, body))
        if self.headers["Authorization"] == f"Bearer {KEY}":
            self.answer(200, {"choices": [{"message": {"content": MARKUP}}]})
        else:
            self.answer(401, {"error": {"message": "Wrong key."}})

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Access-Control-Allow-Origin", "*")
        self.send_header("Access-Control-Allow-Headers", "authorization, content-type")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}/v1/"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_markup_stays_text_everywhere(dressed):
    page = dressed.open().page
    expect(page).to_have_title(MARKUP)
    expect(dressed.slider(MARKUP)).to_be_visible()
    for part in (
        "h1",
        ".masthead p",
        ".afterword",
        ".examples",
        ".slider-grid",
        ".reply-card.plain",
        ".ladder td.plain >> nth=0",
    ):
        expect(page.locator(part)).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0

    name = "<img src=x>"
    own = {"name": name, "pairs": [{"positive": MARKUP, "negative": "b"}] * 2}
    history = [{"role": "assistant", "content": MARKUP}]
    fields = {"v": 1, "prompt": MARKUP, "history": json.dumps(history), "own": json.dumps(own)}
    dressed.follow("#" + urlencode(fields | {f"steer.{name}": 1, f"steer.{MARKUP}!": 1}))
    expect(dressed.slider(name)).to_be_visible()
    expect(page.locator(".turns")).to_contain_text(MARKUP)
    expect(dressed.problem).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0


def test_the_pages_own_policy_stops_inline_scripts_and_other_origins(visitor, endpoint):
    page = visitor.open().page
    page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}))")
    assert page.evaluate("typeof ran") == "undefined"
    post = "url => fetch(url, { method: 'POST', body: '{}' }).then(() => 'sent', () => 'refused')"
    assert page.evaluate(post, endpoint.url) == "refused" and not endpoint.received
    expect(page.get_by_text("narrator")).to_have_count(0)


def test_the_accent_the_template_and_the_credit_are_the_sites(dressed):
    page = dressed.open().page
    expect(page.locator("html")).to_have_css("--accent", "#ffd400")
    expect(page.get_by_role("contentinfo")).to_contain_text("A footer of our own")
    expect(page.get_by_role("contentinfo")).to_contain_text("quantised to 4 bits")
    expect(page.get_by_role("link", name="Licences")).to_have_attribute("href", "licences.txt")


def test_the_narrator_gets_the_data_and_nobody_else_gets_the_key(dressed, endpoint):
    requests = []
    dressed.page.on("request", lambda request: requests.append(request))
    page = dressed.open().page
    page.get_by_text("Ask a narrator").click()
    dressed.field("Endpoint").fill(endpoint.url)
    dressed.field("Model name").fill("teller")
    for key, shown in (("wrong", "Wrong key."), (KEY, MARKUP)):
        dressed.field("API key").fill(key)
        dressed.button("Explain").click()
        expect(page.locator(".narration")).to_contain_text(shown)

    path, body = endpoint.received[-1]
    facts = json.loads(body["messages"][1]["content"])
    assert (path, body["model"], page.locator("img").count()) == ("/v1/chat/completions", "teller", 0)
    assert facts["replies"]["Steered"] == dressed.reply("Steered").text_content()
    assert [r.url for r in requests if KEY in str([r.url, r.headers, r.post_data])] == [
        endpoint.url + "chat/completions"
    ]
    assert KEY not in str([page.context.storage_state(), page.url, dressed.fragment(), dressed.exported()])
    page.reload()
    expect(dressed.field("API key")).to_have_value("")
