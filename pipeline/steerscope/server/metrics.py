"""Prometheus metrics. Each series names its replica, because a scrape reaches only one."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest


class Metrics:
    def __init__(self, replica: str, open_replies: Callable[[], int]) -> None:
        self._replica = replica
        self._registry = registry = CollectorRegistry()
        self._requests = Counter(
            "steerscope_requests", "Requests answered.", ["replica", "route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "steerscope_request_seconds",
            "Time to the end of the answer.",
            ["replica", "route"],
            buckets=(0.01, 0.05, 0.25, 1, 2.5, 5, 15, 60, 300),
            registry=registry,
        )
        self._tokens = Counter("steerscope_tokens", "Tokens charged.", ["replica", "kind"], registry=registry)
        replies = Gauge(
            "steerscope_open_replies", "Replies running or queued.", ["replica"], registry=registry
        )
        replies.labels(replica).set_function(open_replies)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(self._replica, route, status).inc()
        self._seconds.labels(self._replica, route).observe(seconds)

    def count_tokens(self, prompt: int, completion: int) -> None:
        self._tokens.labels(self._replica, "prompt").inc(prompt)
        self._tokens.labels(self._replica, "completion").inc(completion)

    def render(self) -> bytes:
        return generate_latest(self._registry)
