import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

import steerscope as ss
from steerscope import families
from steerscope.export.architecture import check_exportable
from steerscope.export.graphs import gpu_step
from steerscope.export.known_answer import check_graph, known_answer
from steerscope.export.package import export_onnx
from steerscope.export.plain_run import run_standalone, standalone_session
from steerscope.export.tensors import arrange
from steerscope.families import Linear, UnsupportedModel, describe, known_families
from steerscope.families.llama import Llama, llama_block
from steerscope.methods.lenses.head_rows import _final_gains
from steerscope.quantise import QUICK, QuantisationSettings, gather_corpus, measure_fidelity, quantise

SIZES = {
    "vocab_size": 1400,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
NEW_FAMILIES = {
    "lfm2": {"block_auto_adjust_ff_dim": False, "norm_eps": 0.05, "tie_word_embeddings": True},
    "seed_oss": {"attention_bias": False, "attention_out_bias": True, "mlp_bias": True, "head_dim": 64},
}


@pytest.fixture
def added_files(monkeypatch):
    """As if the files in examples/ lay in families/."""
    monkeypatch.setattr(families, "__path__", [*families.__path__, str(Path(__file__).parent / "examples")])


def random_network(model_type, **fields):
    """transformers' own model, with norms and biases that are far from their initial ones and zeros."""
    config = AutoConfig.for_model(model_type, num_key_value_heads=2, eos_token_id=2, **SIZES | fields)
    network = AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    generator = torch.Generator().manual_seed(0)
    for name, parameter in network.named_parameters():
        spread = 0.3 if parameter.ndim == 1 else parameter.shape[1] ** -0.5
        parameter.normal_(float("norm" in name), spread, generator=generator)
    return network


@pytest.mark.parametrize("model_type", NEW_FAMILIES)
def test_one_added_file_makes_a_family_quantise_export_and_match_transformers(
    model_type, tiny_model, tmp_path, request
):
    random_network(model_type, **NEW_FAMILIES[model_type]).save_pretrained(tmp_path)
    model = ss.load(tmp_path, tiny_model.tokenizer, device="cpu")
    with pytest.raises(ss.SteerscopeError, match=f"its architecture is '{model_type}'"):
        quantise(model, QUICK)

    request.getfixturevalue("added_files")
    check_exportable(model.checkpoint.config)
    settings = QuantisationSettings(replies=0, passages=16)
    corpus = gather_corpus(model, settings)
    weights = quantise(model, settings, corpus)
    # This also checks the numpy reference against transformers.
    calibrated, plain = (measure_fidelity(model, w, corpus) for w in (weights, quantise(model, QUICK)))
    assert calibrated.human.kl < plain.human.kl

    weights.apply(model)
    final_norm = model.network.get_submodule(weights.architecture.final_norm)
    np.testing.assert_allclose(_final_gains(model), final_norm.weight, rtol=0.03)  # less its epsilon's share
    prompt = "Which way is north?"
    ids = model.encode(prompt)
    session = standalone_session(export_onnx(weights, tmp_path))
    steps = list(run_standalone(session, ids[:-2], ids[-2:], np.zeros((1, 2, 128), np.float32)))
    expected = model.network(torch.tensor([ids])).logits[0, -3:]
    np.testing.assert_allclose([step["logits"][0] for step in steps], expected, atol=1e-4)
    np.testing.assert_allclose(steps[-1]["lens_probs"][0], model.lens(prompt).probs, atol=1e-5)


@pytest.mark.parametrize("model_type", known_families())
@pytest.mark.parametrize(
    "fields",
    [{}, {"attention_bias": True, "tie_word_embeddings": True}, {"mlp_bias": True, "head_dim": 48}],
    ids=["defaults", "attention bias, tied", "MLP bias, wide heads"],
)
def test_a_family_reads_a_config_as_transformers_does(model_type, fields):
    config = AutoConfig.for_model(model_type, **SIZES | fields)
    with torch.device("meta"):
        network = AutoModelForCausalLM.from_config(config)
    described = describe({"model_type": model_type} | SIZES | fields)
    assert described.tensor_shapes() == {name: tuple(p.shape) for name, p in network.named_parameters()}
    assert described == describe(config.to_dict())  # which has every default filled in


def test_matrices_that_share_a_kernel_need_not_all_have_a_bias(tiny_model, monkeypatch):
    def block(_family, name):
        full = llama_block(name, qkv_bias=True, output_bias=False, mlp_bias=True)
        return replace(full, key=Linear(full.key.name), gate=Linear(full.gate.name))

    monkeypatch.setattr(Llama, "block", block)
    network = random_network("llama", attention_bias=True, mlp_bias=True)
    for layer in network.model.layers:
        layer.self_attn.k_proj.bias = layer.self_attn.o_proj.bias = layer.mlp.gate_proj.bias = None
    weights = quantise(ss.load(network, tiny_model.tokenizer), QUICK)
    tensors = arrange(weights, 128)
    check_graph(tensors, known_answer(weights, range(50, 60)))
    # This fused kernel would leave out the up projection's bias.
    assert "MatMulNBitsMlp" not in {node.op_type for node in gpu_step(tensors, "float32", True).graph.node}


def test_a_missing_size_is_named():
    with pytest.raises(UnsupportedModel, match="has no 'vocab_size'"):
        describe({"model_type": "llama"})


@pytest.mark.parametrize(
    ("claim", "built", "message"),
    [
        ({"mlp_bias": False}, {"mlp_bias": True}, "its family has no tensor .*gate_proj.bias"),
        ({"mlp_bias": True}, {}, "it lacks its family's .*down_proj.bias"),
        ({"intermediate_size": 64}, {}, r"gate_proj.weight has the shape \(256, 128\)"),
    ],
)
def test_tensors_that_differ_from_the_description_are_refused(claim, built, message, tiny_model):
    network = random_network("llama", **built)
    network.config.update(claim)
    with pytest.raises(ss.SteerscopeError, match=message):
        quantise(ss.load(network, tiny_model.tokenizer), QUICK)


def test_a_checkpoint_is_described_without_torch(tiny_llama):
    check = (
        "import sys; from steerscope.model import open_checkpoint;"
        "from steerscope.export.architecture import check_exportable;"
        "check_exportable(open_checkpoint(sys.argv[1]).config);"
        "sys.exit('torch' in sys.modules or 'transformers' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", check, tiny_llama]).returncode == 0
