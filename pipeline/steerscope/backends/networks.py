"""Finds the parts of any transformers decoder, and makes working copies that share its weights."""

import copy
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig

from steerscope.errors import SteerscopeError

_PART_NAMES = {
    "attention": ("self_attn", "attn", "attention", "self_attention"),
    "mlp": ("mlp", "feed_forward", "block_sparse_moe"),
}
# Gemma and OLMo 2 normalise each part's output before adding it to the residual.
_OUTPUT_NORMS = {"attention": "post_attention_layernorm", "mlp": "post_feedforward_layernorm"}
_HOOK_FIELDS = ("_forward_hooks", "_forward_pre_hooks")
# transformers leaves idle hooks behind once it has been asked for hidden states.
_OWN_HOOKS = ("transformers.", "steerscope.")


def find_blocks(network: Any) -> nn.ModuleList:
    """The decoder's blocks: the outermost list with one module for each layer."""
    layers = network.config.get_text_config().num_hidden_layers
    for root in (network.get_decoder(), network):
        for module in root.modules():
            if isinstance(module, nn.ModuleList) and len(module) == layers:
                return module
    raise SteerscopeError(
        f"{type(network).__name__} has no list of {layers} blocks, so it has no layers to read."
    )


def input_device(network: Any) -> torch.device:
    """Where inputs go. An offloaded embedding is on no device, and takes them from the CPU."""
    return torch.device("cpu") if network.device.type == "meta" else network.device


def find_part(block: nn.Module, point: str) -> nn.Module | None:
    """The module whose output is at this point of a block, if it has one of the usual names."""
    if point == "residual":
        return block
    names = (_OUTPUT_NORMS[point],) if hasattr(block, _OUTPUT_NORMS["mlp"]) else _PART_NAMES[point]
    return next((block._modules[name] for name in names if name in block._modules), None)


def change_output(output: Any, change: Callable[[Tensor], Tensor]) -> Any:
    """A module returns its activations alone, or as the first of several things."""
    return change(output) if isinstance(output, Tensor) else (change(output[0]), *output[1:])


def change_input(args: Any, kwargs: Any, change: Callable[[Tensor], Tensor]) -> tuple[Any, Any]:
    """A block takes the residual as its first argument, or by name."""
    if args:
        return (change(args[0]), *args[1:]), kwargs
    return args, kwargs | {"hidden_states": change(kwargs["hidden_states"])}


class HookWatch:
    """Tells whether the user has hooked a module or replaced its `forward`, quickly enough for every step."""

    def __init__(self, network: nn.Module) -> None:
        torch_wide = nn.modules.module
        self._tables = [torch_wide._global_forward_hooks, torch_wide._global_forward_pre_hooks]
        self._modules = [vars(module) for module in network.modules()]
        self._tables += [fields[name] for fields in self._modules for name in _HOOK_FIELDS]

    def hooked(self) -> bool:
        # accelerate replaces `forward` too, and a working copy keeps that.
        if any("forward" in fields and "_old_forward" not in fields for fields in self._modules):
            return True
        hooks = (hook for table in filter(None, self._tables) for hook in list(table.values()))
        return any(not (getattr(hook, "__module__", None) or "").startswith(_OWN_HOOKS) for hook in hooks)


def working_copy(network: Any, attention: str | None = None, hooks: bool = False) -> Any:
    """New modules in eval mode around the same weights, so the caller's model is never touched.

    `attention` names another attention implementation. The user's hooks are left out, unless `hooks`.
    """
    config = copy.deepcopy(network.config)
    if attention:
        config._attn_implementation = attention
    configs = {id(network.config): config, id(network.config.get_text_config()): config.get_text_config()}
    return _copy_modules(network, configs, hooks)


def _copy_modules(module: nn.Module, configs: dict[int, PreTrainedConfig], hooks: bool) -> Any:
    clone = object.__new__(type(module))
    fields = vars(clone)
    fields.update(vars(module), training=False, _compiled_call_impl=None)
    for name in _HOOK_FIELDS:
        fields[name] = fields[name].copy() if hooks else OrderedDict()
    fields["_modules"] = {
        name: None if child is None else _copy_modules(child, configs, hooks)
        for name, child in module._modules.items()
    }
    if id(fields.get("config")) in configs:
        fields["config"] = configs[id(module.config)]
    if "forward" in fields:  # accelerate's dispatch, which is bound to the original
        for name in fields.keys() & {"forward", "_old_forward"}:
            fields[name] = copy.deepcopy(fields[name], {id(module): clone})
    elif type(clone) is nn.Linear and _suits_onednn(clone.weight):
        fields["forward"] = partial(_onednn_linear, clone)
    return clone


def _suits_onednn(weight: Tensor) -> bool:
    plain = type(weight) is nn.Parameter and weight.dtype == torch.float32
    return plain and weight.is_cpu and torch.backends.mkldnn.is_available()


def _onednn_linear(linear: nn.Linear, inputs: Tensor) -> Tensor:
    """Up to twice as fast as the BLAS that torch picks for float32."""
    product = _FrozenLinear.apply if torch.is_grad_enabled() else _onednn_product
    return product(inputs, linear.weight, linear.bias)


def _onednn_product(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


class _FrozenLinear(torch.autograd.Function):
    """oneDNN's product has no derivative of its own. Only the inputs need one."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return _onednn_product(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _onednn_product(gradients[0], context.weight.T, None), None, None
