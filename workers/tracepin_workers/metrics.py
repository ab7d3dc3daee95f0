"""The Prometheus metrics of one worker process."""

from collections.abc import Iterator, Mapping

from prometheus_client.metrics_core import Metric

from tracepin.cluster.metrics import family
from tracepin_workers.providers.provider import Provider


def gather(providers: Mapping[str, Provider]) -> Iterator[Metric]:
    known = list(providers.items())
    attempts = {(name, how): n for name, provider in known for how, n in list(provider.attempts.items())}
    yield family("attempts_total", "Attempts at calls, by how they ended.", ["provider", "outcome"], attempts)
    seconds = {(name,): provider.answering_s for name, provider in known}
    yield family("provider_seconds_total", "The provider's time on answered calls.", ["provider"], seconds)
