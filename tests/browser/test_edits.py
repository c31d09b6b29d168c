"""What `steerscope.js` does around the edit primitive. Its meaning is held by test_conformance.py."""

from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import Error

from bench.browser.probe import run_probe
from steerscope.reference import PlacedTerm
from tests.support.firefox import FIREFOX, needs_firefox, run_in_firefox
from tests.support.parity import open_model, read_manifest, reference_of

# On the software adapter, a prefill of this length runs in two slices.
PROMPT, FORCED = list(range(40, 80)), [60, 61, 62]
LENGTH = len(PROMPT) + len(FORCED) - 1
A, B, LOW = np.random.default_rng(0).standard_normal((3, 128)).astype(np.float32)
UNIT = A / np.linalg.norm(A)
READ = {"late": {"slider": "a", "layer": 2}}
on_cpu = pytest.mark.parametrize("model", ["cpu"], indirect=True)
on_gpu = pytest.mark.parametrize("model", ["webgpu"], indirect=True)


@pytest.fixture(scope="module")
def model(model):
    add_slider(model, "a", A)
    add_slider(model, "b", B, lowVectors={"0": LOW.tolist()})
    add_slider(model, "zero", 0 * A)
    return model


@pytest.fixture(scope="module")
def reference(tiny_site):
    return reference_of(tiny_site)


def add_slider(model, name, vector, **more):
    direction = {"vectors": {str(layer): vector.tolist() for layer in range(3)}, **more}
    model.call("addSlider", {"name": name, "direction": direction, "layers": [0]})


def readings_of(model, rows):
    steps = model.generate(promptIds=PROMPT, forceTokens=FORCED, rows=rows, read=READ, lens=False)
    return [[step["rows"][row]["readings"]["late"] for step in steps] for row in range(len(rows))]


def expected(reference, *terms):
    return reference.forward(PROMPT + FORCED[:-1], terms=terms)[:, 3] @ UNIT


def at(strengths):
    return np.array([strengths.get(position, 0) for position in range(LENGTH)])


def ablation(vector, strength):
    unit = vector / np.linalg.norm(vector)
    return PlacedTerm(0, -unit, unit, strength)


@on_gpu
def test_added_vectors_need_no_editing_graph_and_no_dispatch_of_an_earlier_edit(model, tiny_site):
    [worker] = model.page.workers
    worker.evaluate(
        """() => {
          const dispatch = GPUComputePassEncoder.prototype.dispatchWorkgroups;
          GPUComputePassEncoder.prototype.dispatchWorkgroups = function (...grid) {
            self.grids?.push(grid);
            dispatch.apply(this, grid);
          };
        }"""
    )

    def dispatches(row):
        readings_of(model, [{}, row])
        worker.evaluate("() => { self.grids = [] }")
        readings_of(model, [{}, row])
        return worker.evaluate("self.grids")

    def downloaded():
        [chunk] = read_manifest(tiny_site).network.graphs.editing.float32.step.chunks
        return any(chunk.path in str(request) for request in model.host.requests)

    before = dispatches({"refusal": 1})
    assert dispatches([{"add": "refusal"}]) == before and not downloaded()
    assert len(dispatches([{"ablate": "a"}])) > len(before) and downloaded()
    assert dispatches({"refusal": 1}) == before


def test_a_prompts_kv_cache_is_never_reused_under_other_edits(model, reference):
    def check(*rows):
        found = readings_of(model, [edits for edits, _ in rows])
        wanted = [expected(reference, *terms)[-len(FORCED) :] for _, terms in rows]
        np.testing.assert_allclose(found, wanted, atol=1e-4)
        assert np.abs(wanted[0] - wanted[1]).max() > 1e-3, "the rows should differ"

    def ablating(vector, position, strength):
        edit = {"ablate": "changing", "positions": [position], "strength": strength}
        return [edit], [ablation(vector, at({position: strength}))]

    plain = ([], [])
    add_slider(model, "changing", A)
    check(plain, ablating(A, 3, 40))
    check(ablating(A, 3, 40), plain)
    check(ablating(A, 3, -40), ablating(A, 35, 40))
    add_slider(model, "changing", B)
    check(plain, ablating(B, 35, 40))


def test_a_prompt_is_read_and_captured_under_its_edits(model, reference):
    ids = PROMPT + FORCED[:-1]
    edits = [{"add": "b", "positions": [2, -1], "strength": [0.5, -2]}, {"ablate": "a"}]
    terms = [PlacedTerm(0, 0 * B, B, at({2: 0.5}), 1), PlacedTerm(0, 0 * B, LOW, at({LENGTH - 1: -2}), 1)]
    terms.append(ablation(A, np.ones(LENGTH)))
    for given, meant in (([], []), (edits, terms)):
        tokens = model.call("readPrompt", {"promptIds": ids, "edits": given, "read": READ})
        assert [token["id"] for token in tokens] == ids
        found = [token["readings"]["late"] for token in tokens]
        np.testing.assert_allclose(found, expected(reference, *meant), atol=1e-4)
    captured = model.call("capture", {"promptIds": ids, "edits": edits, "layers": [0]})["layers"]["0"]
    np.testing.assert_allclose(captured, reference.forward(ids, terms=terms)[:, 1].ravel(), atol=1e-4)


@on_cpu
def test_a_prompt_alone_cannot_be_edited_past_its_end(model):
    edits = [{"ablate": "a", "positions": [len(PROMPT)]}]
    with pytest.raises(Error, match=r"is 40, but .* from -40 to 39"):
        model.call("readPrompt", {"promptIds": PROMPT, "edits": edits, "read": READ})


@on_cpu
def test_a_reader_follows_its_moved_slider(model):
    read = READ | {"moved": {"slider": "a"}, "fixed": {"slider": "a", "layer": 0}}
    [step] = model.generate(promptIds=PROMPT, maxTokens=1, layers={"a": 2}, read=read)
    readings = step["rows"][0]["readings"]
    assert readings["moved"] == readings["late"] != readings["fixed"]


def test_the_cpu_goes_on_after_its_editing_session_could_not_be_made(page, tiny_site):
    # A session starts by copying its graph into WebAssembly's memory.
    fail_once = """() => {
      Uint8Array.prototype.set = function (...given) {
        if (this.length < 1e7) return Int8Array.prototype.set.apply(this, given);
        delete Uint8Array.prototype.set;
        throw new RangeError("no room");
      };
    }"""
    with open_model(page, tiny_site, backend="cpu") as model:
        add_slider(model, "a", A)
        before = readings_of(model, [{"a": 1}])
        page.workers[-1].evaluate(fail_once)
        with pytest.raises(Error, match="no room"):
            readings_of(model, [[{"ablate": "a"}]])
        assert readings_of(model, [{"a": 1}]) == before
        assert readings_of(model, [[{"ablate": "a"}]]) != before


@pytest.mark.parametrize(
    ("fault", "notice"), [("", "its lens was off"), ("throw new Error('no shader')", "no shader")]
)
def test_an_editing_prefill_that_fails_gives_way_to_the_cpu(page, tiny_site, reference, fault, notice):
    with open_model(page, tiny_site, precision="float32") as model:
        add_slider(model, "a", A)
        page.workers[-1].evaluate(
            f"() => {{ GPUComputePassEncoder.prototype.dispatchWorkgroups = () => {{ {fault} }} }}"
        )
        options = {"promptIds": PROMPT + FORCED[:-1], "edits": [{"ablate": "a"}], "read": READ}
        found = [token["readings"]["late"] for token in model.call("readPrompt", options)]
        np.testing.assert_allclose(found, expected(reference, ablation(A, np.ones(LENGTH))), atol=1e-4)
        assert model.status["backend"] == "cpu" and notice in model.status["notices"][0]


@needs_firefox
def test_an_edit_of_the_prompt_that_overflows_float16_is_run_in_float32(tiny_site):
    # The last layer's output reaches no KV cache, so no step can notice this overflow.
    precisions = run_in_firefox(
        tiny_site,
        """async (siteUrl) => {
          const model = await (await import(siteUrl + "steerscope.js")).load({ rows: 1 });
          const vectors = { [model.layers - 1]: Array(model.hiddenSize).fill(1000) };
          await model.addSlider({ name: "huge", direction: { vectors } });
          const run = async (strength) => {
            const rows = [[{ add: "huge", positions: [1], strength }]];
            await Array.fromAsync(model.generate({ promptIds: [40, 41, 42], rows, maxTokens: 1 }));
            return model.precision;
          };
          return [await run(0.001), await run(100)];
        }""",
    )
    assert precisions == ["float16", "float32"]


@needs_firefox
def test_in_float16_edits_and_readings_do_what_they_say(tiny_site):
    report = run_probe(tiny_site, Path(__file__).parents[2] / "bench/check-edits.js", FIREFOX)
    assert (report["precision"], report["replay"], report["notices"]) == ("float16", True, [])
    assert len(report["errors"]) == 11 and max(report["errors"].values()) < 0.02


@on_cpu
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": [[{"patch": "a"}]]}, "has patch, but the browser can only run add, ablate, clamp"),
        ({"rows": [[{"ablate": "a", "point": "mlp"}]]}, 'option of "ablate" is "point"'),
        ({"rows": [[{"ablate": "a", "clamp": "b"}]]}, 'option of "ablate" is "clamp"'),
        ({"rows": [[{"ablate": "a"}] * 5]}, "more than 4 edits at layer 0"),
        ({"rows": [[{"ablate": "zero"}]]}, '"zero" is all zeros'),
        ({"rows": [[{"ablate": "a", "layers": [3]}]]}, 'layer of "a" is 3'),
        ({"rows": [[{"clamp": "a"}]]}, "needs `low`, `high` or both"),
        ({"rows": [[{"clamp": "a", "low": 1, "high": 0}]]}, r"`low` \(1\) is above"),
        ({"rows": [[{"swap": ["a", "a"]}]]}, "point the same way"),
        ({"rows": [[{"add": "a", "positions": [512]}]]}, r"positions\[0\] is 512"),
        ({"rows": [[{"add": "a", "positions": [42]}]], "maxTokens": 3}, "is 42, but .* from -40 to 41"),
        ({"layers": {"typo": 1}}, 'no slider "typo"'),
        ({"layers": {"a": 3}}, 'layer of "a" is 3'),
        ({"layers": [1]}, "Give `layers` as sliders' names"),
        ({"rows": [[{"add": "a", "positions": [39, -1]}]]}, "names a position twice"),
        ({"rows": [[{"add": "a", "positions": "reply"}]]}, 'is "reply"'),
        ({"rows": [[{"add": "a", "positions": [1], "strength": [1, 2]}]]}, "1 positions, but 2 strengths"),
        ({"read": ["a"]}, "Give `read` as names and readers"),
        ({"read": {"x": {"slider": "c"}}}, 'no slider "c"'),
    ],
)
def test_what_cannot_run_is_refused_by_name(model, options, message):
    with pytest.raises(Error, match=message):
        model.generate(promptIds=PROMPT, **options)


@on_cpu
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lens": "other"}, 'no lens "other". It has: raw, jacobian, tuned'),
        ({"other": True}, 'name is "other"'),
    ],
)
def test_an_unknown_lens_is_refused(model, options, message):
    with pytest.raises(Error, match=message):
        model.call("readPromptLens", {"promptIds": PROMPT, "positions": [0], **options})
