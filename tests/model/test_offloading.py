import numpy as np
import pytest
import torch
from accelerate import cpu_offload
from transformers import AutoConfig, AutoModelForCausalLM

import steerscope as ss
from steerscope.quantise import QUICK, quantise


def on_disk(*offloaded):
    def load(folder, scratch):
        parts = ["embed_tokens", "layers.0", "layers.1", "layers.2", "norm", "rotary_emb"]
        places = {f"model.{part}": "disk" if part in offloaded else "cpu" for part in parts}
        places["lm_head"] = places["model.embed_tokens"]
        return AutoModelForCausalLM.from_pretrained(folder, device_map=places, offload_folder=scratch)

    return load


def by_whole_blocks(folder, _scratch):
    network = AutoModelForCausalLM.from_pretrained(folder)
    return cpu_offload(network, "cpu", preload_module_classes=["LlamaDecoderLayer"])


@pytest.mark.parametrize(
    "load",
    [on_disk("layers.1", "layers.2"), on_disk("embed_tokens", "norm"), by_whole_blocks],
    ids=["blocks on disk", "tied embedding on disk", "loaded a block at a time"],
)
def test_an_offloaded_model_is_the_same_model_and_stays_offloaded(load, tiny_llama, tiny_model, tmp_path):
    network, ids = load(tiny_llama, tmp_path), torch.tensor([[5, 6, 7]])

    def offloaded():
        return {name for name, tensor in network.state_dict().items() if tensor.is_meta}

    logits, before = network(ids).logits, offloaded()
    assert before

    model = ss.load(network, tiny_model.tokenizer)
    assert model.identity.fingerprint == tiny_model.identity.fingerprint
    assert model.generate("Hi", max_tokens=4) == tiny_model.generate("Hi", max_tokens=4)
    np.testing.assert_allclose(model.lens("Hi").probs, tiny_model.lens("Hi").probs, atol=1e-5)
    assert offloaded() == before
    assert torch.equal(network(ids).logits, logits)


def test_work_that_needs_every_weight_in_memory_says_so(tiny_llama, tiny_model, tmp_path):
    model = ss.load(on_disk("layers.1")(tiny_llama, tmp_path), tiny_model.tokenizer)
    for work in (ss.tuned_lens_for, lambda model: quantise(model, QUICK)):
        with pytest.raises(ss.SteerscopeError, match=r"model\.layers\.1\..* is offloaded"):
            work(model)


def test_a_model_whose_weights_were_never_loaded_is_refused(tiny_llama, tiny_model):
    with torch.device("meta"):
        network = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(tiny_llama))
    with pytest.raises(ss.SteerscopeError, match="on the meta device"):
        _ = ss.load(network, tiny_model.tokenizer).identity
