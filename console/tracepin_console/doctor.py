"""`tracepin doctor`: check each part in turn, without spending anything."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

import redis

from tracepin.cluster import queues, worker_keys
from tracepin.cluster.address import public_address, read_address
from tracepin.config.project import Config, load_config
from tracepin.config.providers import ProviderSettings
from tracepin.errors import Exit, OperationalError, TracepinError, UsageError
from tracepin.store import suites
from tracepin.store.database import Database
from tracepin.text import counted
from tracepin_workers.providers.credentials import KeyMissing
from tracepin_workers.providers.endpoint import Endpoint
from tracepin_workers.providers.faults import CallFault, Misconfigured
from tracepin_workers.providers.model_list import ModelList, is_listed, near_matches


class Diagnosis(NamedTuple):
    part: str
    result: Literal["ok", "note", "FAIL"]
    detail: str
    exit_code: Exit = Exit.PASS


class _Note(Exception):
    """Raised by a check that finds something worth knowing, which is not a fault."""


def examine() -> Iterator[Diagnosis]:
    try:
        settings = load_config()
    except UsageError as error:
        yield Diagnosis("config", "FAIL", str(error), error.exit_code)
        return
    yield Diagnosis("config", "ok", f"providers: {', '.join(settings.providers)}")
    yield _check("database", partial(_database, settings))
    broker = _check("broker", partial(_broker, settings))
    yield broker
    if settings.broker and broker.result != "FAIL":
        yield _check("scheduler", partial(_served, settings.broker, queues.SCHEDULER_QUEUE, "scheduler"))
        for name in settings.providers:
            queue, command = queues.replay_queue(name), f"worker --provider {name}"
            yield _check(f"workers of {name}", partial(_served, settings.broker, queue, command))
    for name in dict.fromkeys([*settings.providers, *(owner for owner, _ in _named_models(settings))]):
        if provider := settings.provider(name):
            yield _check(f"provider {name}", partial(_provider, settings, name, provider))


def _check(part: str, examine_part: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(part, "ok", examine_part())
    except _Note as note:
        return Diagnosis(part, "note", str(note))
    except TracepinError as error:
        return Diagnosis(part, "FAIL", str(error), error.exit_code)


def _database(settings: Config) -> str:
    with Database(settings.database) as database, database.read() as connection:
        found = f"{database}, with {counted(len(suites.latest(connection)), 'suite')}"
        if settings.broker and database.is_sqlite:
            raise _Note(
                f"{found}; SQLite works only if the whole cluster is on this machine, so set database to Postgres"
            )
    return found


def _broker(settings: Config) -> str:
    if not settings.broker:
        return "none, so runs happen in one process"
    address = public_address(settings.broker)
    with queues.connect(settings.broker) as client, suppress(redis.ResponseError):  # some hosts forbid INFO
        if (policy := client.info("memory").get("maxmemory_policy", "noeviction")) != "noeviction":
            raise _Note(f"{address} may evict queued work ({policy}); set maxmemory-policy to noeviction")
    if (tls := read_address(settings.broker).tls) and not tls["ssl_check_hostname"]:
        raise _Note(f"{address} is not verified, so another server could pose as it; name its CA in ssl_ca_certs")
    return address


def _served(broker: str, queue: str, command: str) -> str:
    with queues.connect(broker) as client, queues.explained(broker):
        names, refusals = queues.consumers(client, queue), worker_keys.refusals(client, queue)
    served = f"{len(names)} on the queue {queue}"
    if refusals:
        raise OperationalError("; ".join([served, *refusals]))
    if names:
        return served
    raise OperationalError(f"nothing serves the queue {queue}; start `tracepin {command}`")


def _named_models(settings: Config) -> list[tuple[str, str]]:
    models = (settings.judge and settings.judge.model, settings.baseline.model)
    return [settings.locate(model) for model in models if model]


def _provider(settings: Config, name: str, provider: ProviderSettings) -> str:
    async def list_models() -> ModelList | None:
        endpoint = Endpoint(provider)
        try:
            return await endpoint.models()
        finally:
            await endpoint.close()

    try:
        models = asyncio.run(list_models())
    except CallFault as fault:
        if isinstance(fault, KeyMissing) and settings.broker:
            unset = [each for each in provider.secret_variables if not os.environ.get(each, "").strip()]
            missing = unset[0] if unset else "its credential"
            raise _Note(f"{missing} is not set here; run doctor beside a worker to check it") from None
        kind = UsageError if isinstance(fault, Misconfigured) else OperationalError
        raise kind(f"{provider.base_url}: {fault}") from None
    if models is None:
        raise _Note(f"{provider.base_url} lists no models, so the key cannot be checked until a run starts")
    named = [] if provider.azure else _named_models(settings)  # Azure lists models, and is asked for deployments
    for model in (model for owner, model in named if owner == name):
        if not is_listed(model, models):
            raise _Note(f"{provider.base_url} does not list {model}; check the name{near_matches(model, models)}")
        if shutdown_date := models.get(model):
            raise _Note(f"{provider.base_url} retires {model} on {shutdown_date}; move to a current model before then")
    return f"{provider.base_url} lists {counted(len(models), 'model')}"
