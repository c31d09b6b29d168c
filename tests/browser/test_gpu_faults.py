"""GPUs that are missing, wrong or lost. Each fault is planted in the worker's own WebGPU objects."""

from contextlib import contextmanager
from dataclasses import replace

import pytest
from playwright.sync_api import Error

from tests.support.firefox import needs_firefox, run_in_firefox
from tests.support.hosts import html_instead, serve
from tests.support.parity import assert_run_matches, forced_run, load_from, read_manifest, reference_of

PROMPT = {"promptIds": [40, 41, 42], "rows": [{}, {"refusal": 1}]}

WATCH_DEVICE = """
const createBuffer = GPUDevice.prototype.createBuffer, destroy = GPUBuffer.prototype.destroy;
const alive = new Set();
GPUDevice.prototype.createBuffer = function (descriptor) {
  const buffer = createBuffer.call(this, descriptor);
  alive.add(buffer);
  self.device = this;
  self.onBuffer?.(alive.size);
  return buffer;
};
GPUBuffer.prototype.destroy = function () { alive.delete(this); destroy.call(this); };
self.bytesAlive = () => [...alive].reduce((sum, buffer) => sum + buffer.size, 0);
"""

# Only a replayed step dispatches attention as (tiles, heads, rows): here its second tile goes missing.
BREAK_REPLAY = """
const dispatch = GPUComputePassEncoder.prototype.dispatchWorkgroups;
const begin = GPUCommandEncoder.prototype.beginComputePass;
GPUCommandEncoder.prototype.beginComputePass = function (options) {
  return Object.assign(begin.call(this, options), { isReplay: options === undefined });
};
GPUComputePassEncoder.prototype.dispatchWorkgroups = function (x, y, z) {
  dispatch.call(this, this.isReplay && x === 2 && y > 1 ? 1 : x, y, z);
};
"""


# A graph is copied into WebAssembly's memory when a session is made from it.
WATCH_UNPACKING = """;
const set = Uint8Array.prototype.set;
self.unpacked = false;
Uint8Array.prototype.set = function (bytes, offset) {
  if (this.length > 1e7 && bytes.length < 1e6) {
    self.unpacked ||= new TextDecoder().decode(Uint8Array.from(bytes)).includes("DequantizeLinear");
  }
  set.call(this, bytes, offset);
};
"""

COMPUTE_NOTHING = "GPUComputePassEncoder.prototype.dispatchWorkgroups = () => {};"


def plant(host, script):
    host.mend()
    host.fail("*worker.js", lambda reply: replace(reply, body=f"{{{script}}}".encode() + reply.body))


@contextmanager
def host_with(site, script):
    with serve(site) as host:
        plant(host, script)
        yield host


def plan(page, site, **options):
    with serve(site) as host:
        page.goto(host.blank_url)
        found = page.evaluate("async options => (await import('./steerscope.js')).plan(options)", options)
        assert not any("assets/" in str(request) for request in host.requests)
        return found


def test_without_shader_f16_the_plan_is_float32(page, tiny_site):
    page.add_init_script("GPUSupportedFeatures.prototype.has = () => false")
    found = plan(page, tiny_site)
    assert (found["backend"], found["precision"], found["slowBecause"]) == ("webgpu", "float32", None)


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("delete Navigator.prototype.gpu", "has no WebGPU"),
        ("GPU.prototype.requestAdapter = async () => null", "found no graphics card"),
        (
            "Object.defineProperty(GPUSupportedLimits.prototype, 'maxStorageBufferBindingSize', {value: 9})",
            "this GPU takes at most",
        ),
    ],
)
def test_without_a_usable_gpu_the_plan_is_the_cpu_and_says_why(page, tiny_site, script, reason):
    page.add_init_script(script)
    found = plan(page, tiny_site)
    assert found["backend"] == "cpu"
    assert reason in found["slowBecause"]
    with pytest.raises(Error, match=reason):
        plan(page, tiny_site, backend="webgpu")


def test_a_replay_that_computes_wrongly_gives_way_to_plain_runs(page, tiny_site):
    reference = reference_of(tiny_site)
    with host_with(tiny_site, BREAK_REPLAY) as host:
        model = load_from(page, host, precision="float32", lens="jacobian")
        assert (model.status["backend"], model.status["replay"]) == ("webgpu", False)
        assert "failed its check" in model.status["notices"][0]
        assert_run_matches(forced_run(model, reference), reference)


def test_a_gpu_that_cannot_run_the_model_gives_way_to_the_cpu(page, tiny_site):
    with host_with(tiny_site, COMPUTE_NOTHING) as host:
        model = load_from(page, host, precision="float32")
        assert model.status["backend"] == "cpu"
        assert "It now runs on the CPU" in model.status["notices"][0]
        assert len(model.generate(**PROMPT, maxTokens=2)) == 2


def test_a_fallback_that_could_not_be_downloaded_is_tried_again(page, tiny_site):
    with serve(tiny_site) as host:
        model = load_from(page, host, precision="float32", rows=1)
        page.workers[-1].evaluate(f"() => {{ {COMPUTE_NOTHING} }}")
        host.fail("assets/*", html_instead)
        with pytest.raises(Error, match="Could not download"):
            model.generate(**PROMPT, maxTokens=2)
        host.mend()
        assert len(model.generate(**PROMPT, maxTokens=2)) == 2
        assert model.status["backend"] == "cpu"


def test_a_stored_model_loads_while_garbage_is_being_collected(page, tiny_site):
    start = "import('./steerscope.js').then(s => s.load({ backend: 'cpu' })).then(m => self.m = m); 0"
    with host_with(tiny_site, "setInterval(gc, 2)") as host:
        for _ in ("cold", "warm"):
            page.goto(host.blank_url)
            page.evaluate(start)
            assert page.wait_for_function("self.m?.cached", timeout=60_000).json_value()


def test_with_little_memory_the_cpu_keeps_the_weights_packed_and_agrees_all_the_same(page, tiny_site):
    reference, runs = reference_of(tiny_site), []
    for gigabytes in (2, 8):
        script = f"Object.defineProperty(navigator, 'deviceMemory', {{ value: {gigabytes} }})"
        with host_with(tiny_site, script + WATCH_UNPACKING) as host:
            assert_run_matches(forced_run(load_from(page, host, backend="cpu"), reference), reference)
            runs.append(page.workers[-1].evaluate("self.unpacked"))
    assert runs == [False, True]


def test_gpu_memory_levels_off_and_a_lost_device_can_be_retried_without_a_download(page, tiny_site):
    lose_while_loading = WATCH_DEVICE + "self.onBuffer = (count) => count === 60 && device.destroy();"
    with host_with(tiny_site, lose_while_loading) as host:
        with pytest.raises(Error, match="lost its GPU"):
            load_from(page, host)
        plant(host, WATCH_DEVICE)
        load_from(page, host)
        [worker] = page.workers

        generate_many = """async (options) => {
          for (let run = 0; run < 25; run++) {
            const promptIds = [...options.promptIds, 50 + (run >> 3)];
            const reply = model.generate({ ...options, promptIds, maxTokens: 2, lens: false });
            for await (const _ of reply) if (run % 2) break;
          }
        }"""
        page.evaluate(generate_many, PROMPT)
        halfway = worker.evaluate("bytesAlive()")
        page.evaluate(generate_many, PROMPT)
        assert 0 < worker.evaluate("bytesAlive()") <= halfway

        page.evaluate(
            "options => { globalThis.reply = generate(options).catch(error => error.code) }", PROMPT
        )
        worker.evaluate("device.destroy()")
        assert page.evaluate("reply") == "device-lost"

        weights = [chunk.path for chunk in read_manifest(tiny_site).network.weights.asset.chunks]
        host.requests.clear()
        assert len(load_from(page, host).generate(**PROMPT, maxTokens=2)) == 2
        assert not any(path in str(request) for path in weights for request in host.requests)


@needs_firefox
def test_when_float16_overflows_float32_takes_over_the_same_reply(tiny_site):
    float16, taken_over, float32 = run_in_firefox(
        tiny_site,
        """async (siteUrl) => {
          const model = await (await import(siteUrl + "steerscope.js")).load({ lens: "jacobian" });
          const vectors = { 2: Array(model.hiddenSize).fill(1000) };
          await model.addSlider({ name: "huge", direction: { vectors } });
          const run = async (huge) => {
            const tokens = [];
            const options = { promptIds: [40, 41, 42], rows: [{}, { huge }], maxTokens: 3, lens: "jacobian" };
            for await (const step of model.generate(options)) {
              tokens.push(step.rows.map(({ id, lens }) => [id, lens.probs.at(-10)]));
            }
            return { tokens, precision: model.precision, replay: model.replay, notices: model.notices };
          };
          return [await run(0.001), await run(100), await run(100)];
        }""",
    )
    assert (float16["precision"], float16["replay"], float16["notices"]) == ("float16", True, [])
    assert taken_over == float32
    assert (float32["precision"], float32["replay"]) == ("float32", True)
    assert float32["notices"] == ["The model's activations overflowed float16. It now runs in float32."]
