"""Replays, and what was spent on them."""

from collections.abc import Collection, Iterable, Iterator, Mapping

import sqlalchemy as sa
from msgspec.structs import asdict

from tracepin import codec
from tracepin.model.replay import Evidence, Outcome, Replay
from tracepin.model.run import BASELINE, PROBE_ROUND, Spend
from tracepin.store.database import Connection, insert_new, stream, upsert
from tracepin.store.tables import replays, spend


def add(connection: Connection, run_id: int, finished: Iterable[Replay]) -> None:
    """Store replays. One that is already stored stays as it is, so it is safe to repeat this."""
    rows = []
    for replay in finished:
        texts = {"outcome": codec.encode_text(replay.outcome), "evidence": codec.encode_text(replay.evidence)}
        rows.append({"run_id": run_id, **asdict(replay), **texts})
    insert_new(connection, replays, rows)


def stored_slots(connection: Connection, run_id: int, number: int, slots: Collection[int]) -> set[int]:
    where = replays.c.run_id == run_id, replays.c.round == number, replays.c.slot.in_(slots)
    return set(connection.scalars(sa.select(replays.c.slot).where(*where)))


def outcomes(connection: Connection, run_id: int, number: int) -> Iterator[tuple[int, int, int, Outcome]]:
    """Yield the slot, arm, position and outcome of each of a round's replays, in planned order."""
    query = sa.select(*replays.c["slot", "arm", "position", "outcome"])
    query = query.where(replays.c.run_id == run_id, replays.c.round == number).order_by(replays.c.slot, replays.c.arm)
    for slot, arm, position, outcome in stream(connection, query):
        yield slot, arm, position, codec.decode(outcome, Outcome)


def cacheable(connection: Connection, run_id: int) -> Iterator[tuple[int, Outcome]]:
    """Yield the baseline's fully checked outcomes against the recording, by position and then newest first."""
    query = sa.select(*replays.c["position", "outcome"]).where(replays.c.run_id == run_id, replays.c.arm == BASELINE)
    query = query.where(replays.c.purpose.in_(("screen", "refill", "recheck", "store")))
    query = query.order_by(replays.c.position, replays.c.round.desc(), replays.c.slot)
    for position, stored in stream(connection, query):
        outcome = codec.decode(stored, Outcome)
        if not (outcome.unchecked or outcome.unjudged or outcome.unasserted):
            yield position, outcome


def of_cases(connection: Connection, run_id: int, positions: Collection[int]) -> list[Replay]:
    query = sa.select(*replays.c["round", "slot", "arm", "position", "purpose", "outcome", "evidence"])
    query = query.where(replays.c.run_id == run_id, replays.c.position.in_(positions))
    found = (
        Replay(number, slot, arm, position, purpose, codec.decode(outcome, Outcome), codec.decode(evidence, Evidence))
        for number, slot, arm, position, purpose, outcome, evidence in connection.execute(query)
        if number != PROBE_ROUND
    )
    return sorted(found, key=lambda replay: (replay.round, replay.slot, replay.arm))


def add_spend(connection: Connection, run_id: int, by_arm: Mapping[int, Spend]) -> None:
    if by_arm:
        insert = upsert(connection, spend)
        added = {name: spend.c[name] + insert.excluded[name] for name in Spend.__struct_fields__}
        rows = [{"run_id": run_id, "arm": arm, **asdict(by_arm[arm])} for arm in sorted(by_arm)]  # one locking order
        connection.execute(insert.on_conflict_do_update(index_elements=["run_id", "arm"], set_=added), rows)


def spent(connection: Connection, run_id: int) -> dict[int, Spend]:
    query = sa.select(spend.c.arm, *(spend.c[name] for name in Spend.__struct_fields__)).where(spend.c.run_id == run_id)
    return {arm: Spend(*amounts) for arm, *amounts in connection.execute(query)}
