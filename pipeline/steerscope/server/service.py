"""One replica's state: the loaded model, its decode thread, and its view of the shared store."""

import platform
import secrets
from importlib.metadata import version
from typing import Any

import torch

from steerscope.api import Model
from steerscope.backends.protocol import FEATURES
from steerscope.errors import SteerscopeError
from steerscope.methods.autoencoders import SparseAutoencoder
from steerscope.methods.lenses.jacobian import JacobianLens
from steerscope.methods.lenses.jacobian_fitting import packaged_lens
from steerscope.methods.lenses.logit import LogitLens
from steerscope.methods.lenses.translator import Translator
from steerscope.methods.lenses.tuned import TunedLens
from steerscope.protocol import Capabilities, ServerLimits, Supported
from steerscope.server.accounts import Accounts
from steerscope.server.batcher import Batcher
from steerscope.server.conditions import Conditions
from steerscope.server.metrics import Metrics
from steerscope.server.settings import MAX_BODY_BYTES, MAX_CAPTURE_BYTES, MAX_CHOICES, READ_TOKENS, Settings
from steerscope.server.store import Store
from steerscope.version import __version__


class Service:
    def __init__(self, model: Model, settings: Settings) -> None:
        if not model.tokenizer.chat_template:
            raise SteerscopeError(f"{model.identity.name} has no chat template, so it cannot serve chats.")
        self.model = model
        self.replica = secrets.token_hex(6)
        self.store = Store(settings.artifacts)
        self.accounts = Accounts(self.store, self.replica)
        # Only lenses that are ready: fitting one would stall every key for minutes.
        tuned = TunedLens.load(settings.tuned_lens) if settings.tuned_lens else None
        jacobian = (
            JacobianLens.load(settings.jacobian_lens) if settings.jacobian_lens else packaged_lens(model)
        )
        self.lenses = _by_name(model, [LogitLens(), tuned, jacobian])
        dictionary = SparseAutoencoder.load(settings.sae) if settings.sae else None
        self.conditions = Conditions(model, dictionary, jacobian)
        self.batcher = Batcher(model, settings.max_queued)
        self.metrics = Metrics(self.replica, lambda: self.batcher.open_rows)
        self.versions = {
            "steerscope": __version__,
            "python": platform.python_version(),
            "torch": version("torch"),
            "transformers": version("transformers"),
        }
        backend, read_tokens = model.backend, READ_TOKENS.get(model.device.type, READ_TOKENS["cpu"])
        self.capabilities = Capabilities(
            baseline=self.conditions.baseline,
            model=model.identity,
            precision=str(model.network.dtype).removeprefix("torch."),
            hardware=_hardware(model.device),
            backend=backend.name,
            supports=Supported(
                generation=True,
                capture=True,
                probe_scoring=True,
                vector_steering=backend.supports("add"),
                sae_features=bool(settings.sae),
                words=jacobian is not None,
                read=backend.supports("readers"),
                trace=backend.supports("patch") and backend.supports("positions"),
                lenses=list(self.lenses),
                features=list(filter(backend.supports, FEATURES)),
            ),
            limits=ServerLimits(
                context_tokens=model.context_length,
                choices=MAX_CHOICES,
                body_bytes=MAX_BODY_BYTES,
                capture_bytes=MAX_CAPTURE_BYTES,
                batch_rows=backend.max_rows,
                queued_rows=settings.max_queued,
                read_tokens=min(read_tokens, model.context_length),
                trace_tokens=min(read_tokens // 4, model.context_length),
            ),
        )
        self.provenance: dict[str, Any] = {
            "weights": model.identity,
            "precision": self.capabilities.precision,
            "hardware": self.capabilities.hardware,
            "versions": self.versions,
            "replica": self.replica,
        }


def _by_name(model: Model, lenses: list[Translator | None]) -> dict[str, Translator]:
    ready = {lens.name: lens for lens in lenses if lens}
    for lens in ready.values():
        lens.check(model.identity)
    return ready


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{device.type} ({platform.machine()})"
