"""Runs a network through a twin: new modules around the same weights, so the caller's model is never touched.

The twin's blocks and head report to the `Taps` of the current call. No hook is ever registered, so none can
be left behind, and threads do not meet.
"""

import copy
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig

from steerscope.errors import SteerscopeError


class Taps:
    """What a forward pass may read or replace. Residuals are [1, tokens, hidden]."""

    def embedded(self, residual: Tensor) -> None:
        """Sees what enters the first block."""

    def block(self, layer: int, run: Callable[[], Any]) -> Any:
        """A block's whole output. Giving one that is known already skips the block."""
        return run()

    def after_block(self, layer: int, residual: Tensor) -> Tensor:
        return residual

    def before_head(self, normalised: Tensor) -> Tensor:
        return normalised


_taps: ContextVar[Taps] = ContextVar("taps")


class Twin:
    def __init__(self, network: Any, attention: str | None = None) -> None:
        config = copy.deepcopy(network.config)
        if attention:
            config._attn_implementation = attention
        configs = {id(network.config): config, id(network.config.get_text_config()): config.get_text_config()}
        self._network = _copy_modules(network, configs)
        for layer, block in enumerate(find_blocks(self._network)):
            block.forward = partial(_tapped_block, layer, block.forward)
        head = self._network.get_output_embeddings()
        head.forward = partial(_tapped_head, head.forward)

    @torch.inference_mode()
    def __call__(self, taps: Taps, **inputs: Any) -> Any:
        return self.differentiable(taps, **inputs)

    def differentiable(self, taps: Taps, **inputs: Any) -> Any:
        token = _taps.set(taps)
        try:
            return self._network(**inputs)
        finally:
            _taps.reset(token)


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


def _copy_modules(module: nn.Module, configs: dict[int, PreTrainedConfig]) -> Any:
    twin = object.__new__(type(module))
    fields = vars(twin)
    fields.update(vars(module), training=False, _compiled_call_impl=None)
    fields["_modules"] = {
        name: None if child is None else _copy_modules(child, configs)
        for name, child in module._modules.items()
    }
    if id(fields.get("config")) in configs:
        fields["config"] = configs[id(module.config)]
    if "forward" in fields:  # accelerate's dispatch, which is bound to the original
        for name in fields.keys() & {"forward", "_old_forward"}:
            fields[name] = copy.deepcopy(fields[name], {id(module): twin})
    elif type(twin) is nn.Linear and _suits_onednn(twin.weight):
        fields["forward"] = partial(_onednn_linear, twin)
    return twin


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


def _tapped_block(layer: int, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    taps = _taps.get()
    if layer == 0:
        taps.embedded(args[0] if args else kwargs["hidden_states"])
    output = taps.block(layer, partial(forward, *args, **kwargs))
    if isinstance(output, Tensor):
        return taps.after_block(layer, output)
    return (taps.after_block(layer, output[0]), *output[1:])


def _tapped_head(forward: Callable[[Tensor], Tensor], normalised: Tensor) -> Tensor:
    return forward(_taps.get().before_head(normalised))
