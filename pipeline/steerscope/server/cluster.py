"""Runs the application on Ray Serve, which places, checks, replaces and balances the replicas."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from steerscope.errors import SteerscopeError
from steerscope.server.errors import log_requests
from steerscope.server.keys import KeyRing
from steerscope.server.settings import RETRY_AFTER_SECONDS, SHUTDOWN_SECONDS, Settings
from steerscope.server.store import Store

if TYPE_CHECKING:
    from fastapi import FastAPI

    from steerscope.model import Model

APPLICATION = "steerscope"
MAX_CPUS_A_REPLICA = 8


class Replica:
    def __init__(self, load_model: Callable[[], "Model"], settings: Settings, marker: str) -> None:
        from steerscope.server.app import create_app

        if Store(settings.artifacts).size(marker) is None:
            raise SteerscopeError(
                f"This machine does not share {settings.artifacts}. Use a shared folder or a URL."
            )
        if settings.keys and not KeyRing(settings.keys).read():
            raise SteerscopeError(
                f"This machine does not share {settings.keys}. Use a shared folder or a URL."
            )
        log_requests()
        self._application = create_app(load_model(), settings)

    def __serve_build_asgi_app__(self) -> "FastAPI":
        return self._application

    def check_health(self) -> None:
        if not self._application.state.service.batcher.healthy:
            raise RuntimeError("The model keeps failing.")


@contextmanager
def deployed(
    load_model: Callable[[], "Model"],
    settings: Settings,
    host: str,
    port: int,
    replicas: int,
    address: str | None = None,
    use_gpus: bool = True,
) -> Iterator[None]:
    """Serves until the block ends. Without an `address`, it starts a Ray of its own, on loopback."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address is None:
        # Despite its name, this keeps Ray's own ports on loopback on every system. It is read on import.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray
    from ray import serve

    own: dict[str, Any] = {"include_dashboard": False, "object_store_memory": 256 * 2**20}
    ray.init(address or "local", logging_level=logging.WARNING, **({} if address else own))
    try:
        deployment = _deployment(
            replicas, settings.max_queued, ray.cluster_resources(), use_gpus, bool(address)
        )
        # Ray's access log would hold query strings; the gate logs instead.
        quiet = {"enable_access_log": False, "log_level": "WARNING"}
        serve.start("HeadOnly", {"host": host, "port": port}, logging_config=quiet)
        with Store(settings.artifacts).marked() as marker:
            try:
                serve.run(
                    deployment.bind(load_model, _absolute(settings), marker),
                    name=APPLICATION,
                    logging_config=quiet,
                )
            except RuntimeError as error:
                raise SteerscopeError(
                    f"The replicas did not start: {str(error).strip().splitlines()[-1]}"
                ) from None
            else:
                yield
            finally:
                serve.delete(APPLICATION)
    finally:
        ray.shutdown()


def _absolute(settings: Settings) -> Settings:
    """A replica has a working folder of its own."""
    paths = {"artifacts": settings.artifacts, "keys": settings.keys, "sae": settings.sae}
    local: dict[str, Any] = {name: Store(path).folder for name, path in paths.items() if path}
    return replace(settings, **{name: str(path) for name, path in local.items() if path})


def _deployment(
    replicas: int, max_queued: int, cluster: dict[str, float], use_gpus: bool, can_grow: bool
) -> Any:
    from ray import serve
    from ray.serve.config import BackpressureConfig

    gpus = int(cluster.get("GPU", 0)) if use_gpus else 0
    if 0 < gpus < replicas and not can_grow:
        raise SteerscopeError(f"Each replica takes a GPU, and there are {gpus} for {replicas} replicas.")
    # Ray gives torch as many threads as the replica has whole CPUs.
    share = cluster["CPU"] / replicas
    return serve.deployment(
        serve.ingress()(Replica),
        num_replicas=replicas,
        ray_actor_options={"num_gpus": 1}
        if gpus
        else {"num_cpus": min(int(share), MAX_CPUS_A_REPLICA) or share},
        max_ongoing_requests=max_queued,
        max_queued_requests=max_queued,
        backpressure_config=BackpressureConfig(status_code=429, retry_after_s=RETRY_AFTER_SECONDS),
        graceful_shutdown_timeout_s=SHUTDOWN_SECONDS,
        max_constructor_retry_count=3,
    )
