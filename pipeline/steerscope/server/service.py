"""One replica's state: the loaded model, its decode thread, and its view of the shared store."""

import platform
import secrets
from importlib.metadata import version

import torch

from steerscope import __version__
from steerscope.api import Model
from steerscope.errors import SteerscopeError
from steerscope.methods.autoencoders import SparseAutoencoder
from steerscope.protocol import Capabilities, Limits, Supported
from steerscope.server.accounts import Accounts
from steerscope.server.batcher import Batcher
from steerscope.server.conditions import Conditions
from steerscope.server.metrics import Metrics
from steerscope.server.settings import MAX_BODY_BYTES, MAX_CAPTURE_BYTES, MAX_CHOICES, Settings
from steerscope.server.store import Store


class Service:
    def __init__(self, model: Model, settings: Settings) -> None:
        if not model.tokenizer.chat_template:
            raise SteerscopeError(f"{model.identity.name} has no chat template, so it cannot serve chats.")
        self.model = model
        self.replica = secrets.token_hex(6)
        self.store = Store(settings.artifacts)
        self.accounts = Accounts(self.store, self.replica)
        self.conditions = Conditions(model, SparseAutoencoder.load(settings.sae) if settings.sae else None)
        self.batcher = Batcher(model, settings.max_queued)
        self.metrics = Metrics(self.replica, lambda: self.batcher.open_rows)
        self.versions = {
            "steerscope": __version__,
            "python": platform.python_version(),
            "torch": version("torch"),
            "transformers": version("transformers"),
        }
        self.capabilities = Capabilities(
            baseline=self.conditions.baseline,
            model=model.identity,
            precision=str(model.network.dtype).removeprefix("torch."),
            hardware=_hardware(model.device),
            supports=Supported(
                generation=True,
                capture=True,
                probe_scoring=True,
                vector_steering=True,
                sae_features=bool(settings.sae),
            ),
            limits=Limits(
                context_tokens=model.context_length,
                choices=MAX_CHOICES,
                body_bytes=MAX_BODY_BYTES,
                capture_bytes=MAX_CAPTURE_BYTES,
                batch_rows=model.engine.limits.rows,
                queued_rows=settings.max_queued,
            ),
        )


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{device.type} ({platform.machine()})"
