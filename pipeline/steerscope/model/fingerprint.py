"""A hash of a model's weights that is the same however they are sharded, named or widened."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import SafetensorError, safe_open

from steerscope.errors import SteerscopeError
from steerscope.model.remembered import recall, remember
from steerscope.source import code_digest

if TYPE_CHECKING:
    from torch import Tensor, nn

_HASHING_THREADS = 4


def digest(parts: Iterable[str]) -> str:
    """The SHA-256 of `parts`, one a line, in hexadecimal."""
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def fingerprint_network(network: "nn.Module") -> str:
    """Of the weights of `network` as they are now, with any that accelerate has offloaded."""
    tensors = (
        (name, _offloaded_tensor(network, name) if tensor.is_meta else tensor)
        for name, tensor in network.state_dict().items()
    )
    # A set, so that a tied head counts once whether or not it was saved.
    return digest(sorted({_hash_tensor(name, tensor) for name, tensor in tensors}))


class LiveFingerprint:
    """Of a loaded network, taken again once training has changed it.

    Hashing is too slow to do for each request, so a few values of every trainable tensor stand watch.
    """

    def __init__(self, network: "nn.Module") -> None:
        self._network, self._parameters = network, list(network.parameters())
        self._taken: tuple[str, str] | None = None

    def current(self) -> str:
        """The fingerprint, hashed again only if the watched values have changed."""
        import torch

        samples = defaultdict(list)
        for tensor in self._parameters:
            if tensor.requires_grad and not tensor.is_meta:
                samples[tensor.device].append(tensor.detach().flatten()[:8])
        values = repr([torch.cat(on_device).tolist() for on_device in samples.values()])
        if self._taken is None or self._taken[0] != values:
            self._taken = values, fingerprint_network(self._network)
        return self._taken[1]


def fingerprint_files(files: Sequence[Path]) -> str:
    """Remembered on disk for as long as neither the files nor this code change."""
    key = digest([code_digest("model/fingerprint.py"), *map(_stamp, files)])
    if known := recall("fingerprints", key):
        return known.decode()
    with ThreadPoolExecutor(_HASHING_THREADS) as threads:
        fingerprint = digest(sorted(set().union(*threads.map(_hash_file, files))))
    with suppress(SteerscopeError):  # a read-only home costs only time
        remember("fingerprints", key, fingerprint.encode())
    return fingerprint


def _offloaded_tensor(network: "nn.Module", name: str) -> "Tensor":
    """Loads one module's weights, as a forward pass would, and offloads them again."""
    from accelerate.utils import align_module_device, has_offloaded_params

    path = name.split(".")
    for depth in reversed(range(len(path))):  # A module may load its children's weights too.
        module = network.get_submodule(".".join(path[:depth]))
        if has_offloaded_params(module):
            with align_module_device(module):
                return module.state_dict()[".".join(path[depth:])]
    raise SteerscopeError(
        f"{name} is on the meta device, so it has no values. Load the model's weights first."
    )


def _stamp(file: Path) -> str:
    # Both times: a copy can keep the mtime, and on Windows the ctime is when the file was created.
    status = file.stat()
    return repr((str(file.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _hash_file(file: Path) -> set[str]:
    try:
        return {_hash_tensor(name, tensor) for name, tensor in _read_tensors(file)}
    except (SafetensorError, RuntimeError) as error:
        raise SteerscopeError(f"{file} is damaged or incomplete ({error}). Fetch it again.") from error


def _read_tensors(file: Path) -> Iterator[tuple[str, "Tensor"]]:
    import torch

    if file.suffix == ".bin":
        yield from torch.load(file, map_location="cpu", weights_only=True).items()
        return
    with safe_open(file, "pt") as tensors:
        yield from ((name, tensors.get_tensor(name)) for name in tensors.keys())  # noqa: SIM118


def _hash_tensor(name: str, tensor: "Tensor") -> str:
    # Of the name only the numbers count: loaders add prefixes, but never move a tensor to another layer.
    hashed = hashlib.sha256(repr((re.findall(r"\d+", name), tuple(tensor.shape))).encode())
    for piece in tensor.detach().reshape(-1).split(1 << 20):
        hashed.update(piece.cpu().float().numpy().data)
    return hashed.hexdigest()
