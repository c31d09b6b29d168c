import pytest

from steerscope.errors import SteerscopeError
from steerscope.export.architecture import check_exportable

LLAMA = {
    "model_type": "llama",
    "hidden_size": 960,
    "intermediate_size": 2560,
    "num_attention_heads": 15,
    "num_hidden_layers": 32,
    "vocab_size": 49152,
}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"model_type": "gpt2"}, "its architecture is 'gpt2'"),
        ({"num_hidden_layers": 320}, "too large, with 3.6 billion"),
        ({"quantization_config": {"bits": 4}}, "quantised already"),
        ({"hidden_act": "gelu"}, "its activation is 'gelu'"),
        ({"model_type": "qwen3", "use_sliding_window": True}, "sliding-window"),
        ({"rope_scaling": {"rope_type": "longrope"}}, "RoPE scaling is 'longrope'"),
        ({"hidden_size": None}, "hidden_size must be a valid integer, not null"),
        ({"intermediate_size": 2500}, "multiples of 32"),
    ],
)
def test_a_refusal_gives_the_reason_and_what_would_work(change, reason):
    check_exportable(LLAMA)
    with pytest.raises(SteerscopeError, match=f"{reason}.*Llama, Qwen2 or Qwen3"):
        check_exportable(LLAMA | change)
