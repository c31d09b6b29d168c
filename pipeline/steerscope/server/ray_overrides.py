"""The two places where Ray's private code is replaced, because no setting keeps Ray to this machine.

Ray is pinned to one minor version for their sake. Each reads the name that it replaces first, so a Ray that
has moved it fails to start, and does not start exposed.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from steerscope.server.gate import is_loopback


@contextmanager
def without_api_server() -> Iterator[None]:
    """Keeps `ray.init` from starting the dashboard's process.

    With `include_dashboard=False` and usage statistics off, Ray still starts it, and it asks three cloud
    providers' metadata addresses whose machine this is.
    """
    from ray._private.node import Node

    start = Node.start_api_server
    Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]
    try:
        yield
    finally:
        Node.start_api_server = start  # type: ignore[method-assign]


def keep_replica_on_loopback() -> None:
    """Ray Serve binds each replica's gRPC port to the literal "[::]:0", even where Ray is on loopback."""
    import ray
    from ray.serve._private import replica

    if is_loopback(address := ray.util.get_node_ip_address()):
        add_port = replica.add_port_to_grpc_server
        own = f"[{address}]:0" if ":" in address else f"{address}:0"
        replica.add_port_to_grpc_server = lambda server, _address: add_port(server, own)
