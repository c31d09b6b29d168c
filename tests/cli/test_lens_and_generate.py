import json
import sys

import numpy as np
import pytest

import steerscope as ss
from steerscope.cli import main
from steerscope.core import write_control_vector
from tests.support.chat import tokenizer_for
from tests.support.tiny import make_tiny
from tests.support.yardstick import random_direction


@pytest.fixture
def run(monkeypatch, capsys, tiny_llama):
    def run(command, *arguments):
        monkeypatch.setattr(sys, "argv", ["steerscope", command, str(tiny_llama), *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return run


def test_lens_prints_every_level_as_json(run, tiny_model):
    code, out, _ = run("lens", "Hi", "--raw", "--json")
    expected = tiny_model.lens("Hi", raw=True)
    assert code == 0 and json.loads(out)["ids"] == expected.ids.tolist() != tiny_model.lens("Hi").ids.tolist()
    np.testing.assert_allclose(json.loads(out)["probs"], expected.probs, atol=1e-5)


def test_the_ladder_is_coloured_only_in_a_terminal(run, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm-256color")
    plain = run("lens", "Hi")[1]
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "layer 2" in plain and "\x1b" not in plain and "48;" in run("lens", "Hi")[1]


def test_the_tuned_lens_changes_all_levels_but_the_last(run, tmp_path, monkeypatch):
    monkeypatch.setenv("STEERSCOPE_CACHE", str(tmp_path))
    raw, tuned = (json.loads(run("lens", "Hi", "--json", *flags)[1]) for flags in ([], ["--tuned"]))
    assert tuned["tuned"] and tuned["ids"][-1] == raw["ids"][-1] and tuned["probs"][1] != raw["probs"][1]


def test_the_jacobian_lens_is_the_models_own_or_a_files(
    run, tiny_model, tiny_jacobian, tmp_path, monkeypatch
):
    monkeypatch.setattr("steerscope.methods.lenses.by_name.jacobian_lens_for", lambda _: tiny_jacobian)
    code, _, said = run("fit-lens", "--out", file := tmp_path / "new/tiny.jacobian", "--effort", "rough")
    assert code == 0 and "a rough fit" in said
    for flags, lens in [
        (["--jacobian"], tiny_jacobian),
        (["--jacobian-file", file], ss.JacobianLens.load(file)),
    ]:
        found = json.loads(run("lens", "Hi", "--json", "--word", "class=2", *flags)[1])
        expected = tiny_model.lens("Hi", tiny_model.word("class", lens).steer(2), jacobian=lens)
        np.testing.assert_allclose(found["scores"], expected.scores, atol=1e-4)
        assert "not both" in run("lens", "Hi", "--tuned", *flags)[2]


def test_a_file_that_cannot_be_written_is_refused_before_the_fit(run, jacobian_file, monkeypatch):
    monkeypatch.setattr("steerscope.methods.lenses.jacobian_fitting.fit_jacobian_lens", None)
    code, _, error = run("fit-lens", "--out", jacobian_file / "below-a-file")
    assert code == 1 and "Cannot write" in error


@pytest.mark.parametrize(
    ("flags", "edit"),
    [
        (["--word", "class=2", "--positions", "all"], lambda word: word("class").steer(2, "all")),
        (["--remove", "user"], lambda word: word("user").project_out()),
        (["--swap", "user=class name"], lambda word: word("user").swap(word("class name"))),
    ],
)
def test_generate_pushes_removes_and_swaps_words(run, tiny_model, tiny_jacobian, jacobian_file, flags, edit):
    out = run("generate", "Hi", *flags, "--jacobian-file", jacobian_file, "--max-tokens", 24)[1]
    intervention = edit(lambda text: tiny_model.word(text, tiny_jacobian))
    steered, plain = tiny_model.generate(["Hi", "Hi"], [intervention, None], max_tokens=24)
    assert out == steered + "\n" and steered != plain


def test_generate_adds_directions_and_control_vectors(run, tiny_model, tmp_path):
    first, second = random_direction(tiny_model, 0, seed=1), random_direction(tiny_model, 1, seed=2)
    first.save(tmp_path / "a=b.direction")
    write_control_vector(second, tmp_path / "second.gguf")
    steering = ["--steer", f"{tmp_path}/a=b.direction=-1.5", "--steer", f"{tmp_path}/second.gguf=2"]
    expected = tiny_model.generate(["Hi", "单发"], first.steer(-1.5) + second.steer(2), max_tokens=6)
    lines = [
        json.loads(line)
        for line in run("generate", "Hi", "单发", *steering, "--max-tokens", 6, "--json")[1].splitlines()
    ]
    assert [(line["prompt"], line["text"]) for line in lines] == list(
        zip(["Hi", "单发"], expected, strict=True)
    )
    assert run("generate", "Hi", *steering, "--max-tokens", 6)[1] == expected[0] + "\n"
    assert expected[0] != tiny_model.generate("Hi", max_tokens=6)


def test_another_models_direction_needs_transfer(run, padded_model, tmp_path):
    ss.Direction({1: np.ones(128)}, {1: 10}, padded_model.identity).save(tmp_path / "other")
    arguments = ("generate", "Hi", "--max-tokens", 2, "--steer", f"{tmp_path}/other=1")
    code, _, error = run(*arguments)
    assert code == 1 and "--transfer" in error
    assert run(*arguments, "--transfer")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Hi", "--steer", "cheer.direction"], "FILE=STRENGTH"),
        (["Hi", "--steer", "cheer.direction=nan"], "FILE=STRENGTH"),
        (["Hi", "--steer", "missing.direction=1"], "missing.direction"),
        (["Hi", "--word", "ocean"], "WORD=STRENGTH"),
        (["Hi", "--swap", "France"], "WORD=OTHER"),
        (["Hi", "--swap", "a=b=c"], "WORD=OTHER"),
        (["Hi", "--remove", " "], "The word is empty"),
        (["Hi", "--remove", "a", "--jacobian-file", __file__], "Expected a Jacobian lens"),
        ([""], "empty"),
        (["word " * 3000], "the limit is 2047"),
    ],
)
def test_a_mistake_exits_with_a_message(run, arguments, message):
    code, out, error = run("generate", *arguments)
    assert (code, out) == (1, "") and message in error and "Traceback" not in error


def test_thinking_reaches_the_template_only_when_asked_for(monkeypatch, capsys, tmp_path):
    make_tiny(tmp_path, chat_template=tokenizer_for("other_switch").chat_template)

    def output(command, *arguments):
        monkeypatch.setattr(sys, "argv", ["steerscope", command, str(tmp_path), *arguments])
        with pytest.raises(SystemExit, match="0"):
            main()
        return capsys.readouterr().out

    for command in ("lens", "generate"):
        assert output(command, "Hi") == output(command, "Hi Answer.", "--raw")
        assert output(command, "Hi", "--thinking") == output(command, "Hi Think.", "--raw")


def test_lens_tracks_a_token_at_every_position_and_draws_it(run, tiny_model, tmp_path):
    flags = ["--position", "all", "--track", " class", "--plot", tmp_path / "lens.svg", "--json"]
    expected = tiny_model.lens("Hi", position="all", track=" class")
    assert json.loads(run("lens", "Hi", *flags)[1])["tracked_ranks"] == expected.tracked_ranks.tolist()
    assert "<svg" in (tmp_path / "lens.svg").read_text(encoding="utf-8")
    assert "whole number" in run("lens", "Hi", "--position", "last")[2]


@pytest.mark.parametrize(
    ("flag", "text", "positions"), [("--positions", "2,-1", [2, -1]), ("--scope", "all", "all")]
)
def test_generate_steers_the_chosen_positions(run, tiny_model, tmp_path, flag, text, positions):
    (direction := random_direction(tiny_model, 0)).save(tmp_path / "d")
    out = run("generate", "Hi", "--steer", f"{tmp_path}/d=3", flag, text, "--max-tokens", 6)[1]
    assert out == tiny_model.generate("Hi", direction.steer(3, positions), max_tokens=6) + "\n"
    assert out != tiny_model.generate("Hi", direction.steer(3), max_tokens=6) + "\n"
