"""Shards and their leases. A message only says that a shard may be ready; this table says who holds it."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, NamedTuple

import sqlalchemy as sa

from tracepin import codec
from tracepin.model.chat import Reply
from tracepin.model.replay import ReplayJob
from tracepin.model.run import Progress, Status
from tracepin.store import replays
from tracepin.store.database import Connection, chunked, clock_s
from tracepin.store.tables import runs, shards

Journal = dict[int, dict[str, list[Reply]]]  # the paid replies of jobs that stopped half way, by slot and purpose


class ShardState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    OUT_OF_BUDGET = "parked"  # the run's budget is spent
    DONE = "done"


class Queued(NamedTuple):
    id: int
    run_id: int
    round: int
    provider: str
    priority: int
    epoch: int


class Lease(NamedTuple):
    shard_id: int
    epoch: int
    run_id: int
    round: int
    provider: str
    crashes: int
    jobs: list[ReplayJob]
    journal: Journal


def add(connection: Connection, run_id: int, number: int, planned: Iterable[tuple[str, list[ReplayJob]]]) -> None:
    fresh = {"state": "queued", "finished": 0, "epoch": 0, "crashes": 0, "calls_held": 0, "cost_held": 0}
    for chunk in chunked(planned, 100):
        rows = [
            {"provider": provider, "size": sum(len(job.arms) for job in jobs), "draws": codec.encode_text(jobs)}
            for provider, jobs in chunk
        ]
        connection.execute(sa.insert(shards).values(run_id=run_id, round=number, **fresh), rows)


def _of_running_runs(*columns: Any) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*columns).join_from(shards, runs).where(runs.c.status == Status.RUNNING.value)


def _queued() -> sa.Select[*tuple[Any, ...]]:
    columns = *shards.c["id", "run_id", "round", "provider"], runs.c.priority, shards.c.epoch
    return _of_running_runs(*columns).where(shards.c.state == "queued").order_by(shards.c.id)


def queued_in_run(connection: Connection, run_id: int) -> list[Queued]:
    return [Queued(*row) for row in connection.execute(_queued().where(shards.c.run_id == run_id))]


def take_unpublished(connection: Connection, run_id: int | None = None) -> list[Queued]:
    """Take the cluster's queued shards that have no message yet, and mark them as having one."""
    query = _queued().where(runs.c.on_cluster, shards.c.published_s.is_(None))
    query = query if run_id is None else query.where(shards.c.run_id == run_id)
    taken = [Queued(*row) for row in connection.execute(query.with_for_update(of=shards, skip_locked=True))]
    for chunk in chunked(shard.id for shard in taken):
        connection.execute(sa.update(shards).where(shards.c.id.in_(chunk)).values(published_s=clock_s(connection)))
    return taken


def unpublish(connection: Connection, provider: str | None = None, older_than_s: float = 0) -> None:
    """Note that the messages of queued shards are lost."""
    lost = shards.c.state == "queued", shards.c.published_s <= clock_s(connection) - older_than_s
    update = sa.update(shards).where(*lost).values(published_s=None)
    connection.execute(update if provider is None else update.where(shards.c.provider == provider))


def claim(connection: Connection, shard_id: int, lease_s: float) -> Lease | None:
    """Take a lease on a shard. Give None if the shard is held or finished, or its run has stopped."""
    running = sa.exists().where(runs.c.id == shards.c.run_id, runs.c.status == Status.RUNNING.value)
    update = sa.update(shards).where(shards.c.id == shard_id, shards.c.state == "queued", running)
    update = update.values(state="running", epoch=shards.c.epoch + 1, lease_ends_s=clock_s(connection) + lease_s)
    update = update.values(calls_held=0, cost_held=0)
    returned = shards.c["epoch", "run_id", "round", "provider", "crashes", "draws", "journal"]
    if (row := connection.execute(update.returning(*returned)).first()) is None:
        return None
    *facts, jobs, journal = row
    return Lease._make((shard_id, *facts, codec.decode(jobs, list[ReplayJob]), codec.decode(journal or "{}", Journal)))


def _held(lease: Lease) -> sa.Update:
    """Build an update that applies only under this lease. An expired one is good until another worker claims it."""
    mine = shards.c.id == lease.shard_id, shards.c.epoch == lease.epoch, shards.c.state.in_(("running", "queued"))
    return sa.update(shards).where(*mine)


def renew(connection: Connection, lease: Lease, lease_s: float, *, finished: int, calls: int, cost: float) -> bool:
    """Extend the lease, and count what was finished and spent since the last time. False if it is lost."""
    update = _held(lease).values(
        state="running",
        lease_ends_s=clock_s(connection) + lease_s,
        finished=shards.c.finished + finished,
        calls_held=shards.c.calls_held - calls,
        cost_held=shards.c.cost_held - cost,
    )
    return connection.execute(update.values(crashes=0) if finished else update).rowcount == 1


def release(connection: Connection, lease: Lease, state: ShardState, journal: Journal) -> None:
    kept = codec.encode_text(journal) if journal else None
    connection.execute(_held(lease).values(state=state.value, journal=kept, published_s=None))


def hold(connection: Connection, lease: Lease, calls: int, cost: float) -> None:
    more = {"calls_held": shards.c.calls_held + calls, "cost_held": shards.c.cost_held + cost}
    connection.execute(_held(lease).values(**more))


def held_in_run(connection: Connection, run_id: int) -> tuple[int, float]:
    """Give the calls and cost that a run's running shards have reserved, and may still spend."""
    totals = sa.select(sa.func.sum(shards.c.calls_held), sa.func.sum(shards.c.cost_held))
    calls, cost = connection.execute(totals.where(shards.c.state == "running", shards.c.run_id == run_id)).one()
    return int(calls or 0), float(cost or 0)


def requeue_expired(connection: Connection) -> list[int]:
    expired = shards.c.state == "running", shards.c.lease_ends_s < clock_s(connection)
    unlocked = sa.select(shards.c.id).where(*expired).with_for_update(skip_locked=True)
    update = sa.update(shards).where(shards.c.id.in_(unlocked))
    update = update.values(state="queued", crashes=shards.c.crashes + 1, published_s=None)
    return list(connection.scalars(update.returning(shards.c.id)))


def requeue_for_resume(connection: Connection, run_id: int) -> None:
    waiting = shards.c.run_id == run_id, shards.c.state.in_(("queued", "parked"))
    connection.execute(sa.update(shards).where(*waiting).values(state="queued", published_s=None, crashes=0))


def states_in_round(connection: Connection, run_id: int, number: int) -> set[ShardState]:
    query = sa.select(shards.c.state).where(shards.c.run_id == run_id, shards.c.round == number).distinct()
    return {ShardState(state) for state in connection.scalars(query)}


def progress(connection: Connection, run_id: int, number: int) -> Progress:
    totals = sa.select(sa.func.sum(shards.c.finished), sa.func.sum(shards.c.size))
    finished, planned = connection.execute(totals.where(shards.c.run_id == run_id, shards.c.round == number)).one()
    spent = replays.spent(connection, run_id).values()
    cost = None if any(each.unpriced_calls for each in spent) else sum(each.cost for each in spent)
    return Progress(number, int(finished or 0), int(planned or 0), sum(each.calls for each in spent), cost)


def is_unattended(connection: Connection, run_id: int) -> bool:
    """Whether no worker holds a lease on any shard of a run, or has held one lately."""
    leased = shards.c.run_id == run_id, shards.c.lease_ends_s >= clock_s(connection)
    return connection.scalar(sa.select(shards.c.id).where(*leased).limit(1)) is None


def other_run_waits(connection: Connection, lease: Lease, up_to_priority: int, seconds: float) -> bool:
    """Whether another run's shard has been on this queue for so long, with no thread free to take it."""
    rival = shards.c.provider == lease.provider, runs.c.id != lease.run_id, runs.c.priority <= up_to_priority
    query = _queued().where(*rival, shards.c.published_s < clock_s(connection) - seconds)
    return connection.execute(query.limit(1)).first() is not None


def unfinished_by_provider(connection: Connection, run_id: int | None = None) -> Counter[tuple[str, ShardState]]:
    """Count the cluster's queued and running shards, by provider and state."""
    query = _of_running_runs(shards.c.provider, shards.c.state, sa.func.count()).where(runs.c.on_cluster)
    query = query.where(shards.c.state.in_(("queued", "running"))).group_by(shards.c.provider, shards.c.state)
    rows = connection.execute(query if run_id is None else query.where(shards.c.run_id == run_id))
    return Counter({(provider, ShardState(state)): count for provider, state, count in rows})
