"""What a cluster's processes tell their operators: JSON logs and Prometheus metrics."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from prometheus_client import REGISTRY, start_http_server
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from redis import RedisError

from tracepin import codec
from tracepin.cluster.broker_faults import diagnose
from tracepin.errors import UsageError

CONTEXT = ("run", "shard", "round", "provider", "trigger")


class Address(NamedTuple):
    host: str
    port: int


def family(name: str, meaning: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    """Build a Prometheus counter or gauge. `values` is keyed by tuples of the labels' values."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = kind(f"tracepin_{name}", meaning, labels=labels)
    for label_values, value in values.items():
        metric.add_metric(label_values, value)
    return metric


@dataclass(eq=False)
class _OnDemand(Collector):
    gather: Callable[[], Iterable[Metric]]

    def collect(self) -> Iterable[Metric]:
        return self.gather()


def expose(address: Address | None, gather: Callable[[], Iterable[Metric]]) -> None:
    if address is None:
        return
    REGISTRY.register(_OnDemand(gather))
    try:
        start_http_server(address.port, address.host)
    except OSError as error:
        where = f"{address.host}:{address.port}"
        raise UsageError(f"cannot listen on {where} ({error}); give another --metrics-port") from None


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        } | {key: getattr(record, key) for key in CONTEXT if hasattr(record, key)}
        if record.exc_info and isinstance(error := record.exc_info[1], RedisError):
            entry["exception"] = f"cannot use the broker {diagnose(error)}"  # Celery's traceback would add nothing.
        elif record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return codec.encode_text(entry)


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for chatty in ("celery", "kombu", "alembic"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
