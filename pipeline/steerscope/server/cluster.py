"""Runs the application on Ray Serve, which places, checks, replaces and balances the replicas."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from logging import WARNING
from typing import TYPE_CHECKING, Any

from steerscope.errors import SteerscopeError
from steerscope.server.errors import log_requests
from steerscope.server.keys import KeyRing
from steerscope.server.ray_overrides import keep_replica_on_loopback, without_api_server
from steerscope.server.settings import RETRY_AFTER_SECONDS, SHUTDOWN_SECONDS, Settings
from steerscope.server.store import Store

if TYPE_CHECKING:
    from fastapi import FastAPI

    from steerscope.api import Model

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
        keep_replica_on_loopback()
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
    with connected(address) as resources:
        from ray import serve

        deployment = _deployment(replicas, settings.max_queued, resources, use_gpus, can_grow=bool(address))
        # Ray's access log would hold query strings; the gate logs instead.
        quiet = {"enable_access_log": False, "log_level": "WARNING"}
        serve.start("HeadOnly", {"host": host, "port": port}, logging_config=quiet)
        with Store(settings.artifacts).marked() as marker:
            try:
                application = deployment.bind(load_model, _absolute(settings), marker)
                serve.run(application, name=APPLICATION, logging_config=quiet)
            except RuntimeError as error:
                cause = str(error).strip().splitlines()[-1]
                raise SteerscopeError(f"The replicas did not start: {cause}") from None
            else:
                yield
            finally:
                serve.delete(APPLICATION)  # waits for the replies in progress


@contextmanager
def connected(address: str | None) -> Iterator[dict[str, float]]:
    """Yields the cluster's resources. A Ray of our own listens on loopback only, and calls nobody."""
    if address is None:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        # Despite its name, this means "one machine" on every system. Ray reads it on import.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray

    if address is None:
        with without_api_server():
            ray.init("local", include_dashboard=False, object_store_memory=2**28, logging_level=WARNING)
    else:
        try:
            ray.init(address, logging_level=WARNING)
        except (ConnectionError, ValueError) as error:
            raise SteerscopeError(f"Cannot reach Ray at {address}: {error}") from None
    try:
        yield ray.cluster_resources()
    finally:
        ray.shutdown()


def _absolute(settings: Settings) -> Settings:
    """A replica has a working folder of its own."""
    names = ("artifacts", "keys", "sae", "tuned_lens", "jacobian_lens")
    paths = {name: getattr(settings, name) for name in names}
    absolute: dict[str, Any] = {name: str(Store(url).folder or url) for name, url in paths.items() if url}
    return replace(settings, **absolute)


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
        # Ray's queue knows no keys, so requests should reach a replica, which admits or refuses them fairly.
        max_ongoing_requests=4 * max_queued,
        max_queued_requests=max_queued,
        backpressure_config=BackpressureConfig(status_code=429, retry_after_s=RETRY_AFTER_SECONDS),
        graceful_shutdown_timeout_s=SHUTDOWN_SECONDS,
        max_constructor_retry_count=3,
    )
