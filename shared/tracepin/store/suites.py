"""Suites and their cases. A version is written once, and never changed."""

import re
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from tracepin import codec
from tracepin.errors import OperationalError, UsageError
from tracepin.model.case import Case
from tracepin.model.suite import Contents, ContentsCollector, Plan, Suite
from tracepin.packing import Packer
from tracepin.store import parts
from tracepin.store.database import CHUNK, SUITES_LOCK, Connection, chunked, insert_new, lock, stream
from tracepin.store.tables import cases, suite_cases, suites
from tracepin.times import in_utc

SIZE_SAMPLE = 12

Difference = Literal["changed", "added", "removed"]


class Member(NamedTuple):
    position: int
    name: str
    stratum: str


def add(connection: Connection, name: str, plan: Plan, members: Iterable[tuple[str, Case]]) -> Suite:
    """Store the next version of a suite, from its cases with their strata.

    Whoever reads traces or an earlier version to make those must take `SUITES_LOCK` before that.
    """
    lock(connection, SUITES_LOCK)
    version = 1 + (connection.scalar(sa.select(sa.func.max(suites.c.version)).where(suites.c.name == name)) or 0)
    values = {"name": name, "version": version, "created_at": datetime.now(UTC), "plan": codec.encode_text(plan)}
    suite_id = connection.execute(sa.insert(suites).values(**values, contents="").returning(suites.c.id)).scalar_one()
    collector = ContentsCollector()
    waiting = enumerate(members)
    while _add_batch(connection, suite_id, waiting, collector):
        pass
    return _describe(connection, suite_id, plan, collector)


def _add_batch(
    connection: Connection, suite_id: int, waiting: Iterator[tuple[int, tuple[str, Case]]], collector: ContentsCollector
) -> bool:
    """Store as many of the waiting cases as fill a batch, by count or by bytes. Say whether there were any."""
    packer, case_rows, member_rows = Packer(), [], []
    for position, (stratum, case) in islice(waiting, CHUNK):
        collector.count(position, stratum, case)
        packed = replace(case, request=packer.request(case.request))
        whole = codec.encode(packed)
        digest, body = codec.digest(whole), parts.body_of(packer, packed, whole, parts.WHOLE_CASE_BYTES)
        case_rows.append({"digest": digest, "trace_id": case.trace_id, "body": body})
        member_rows.append({"position": position, "name": case.name, "stratum": stratum, "digest": digest})
        if packer.size > parts.BATCH_BYTES:
            break
    if member_rows:
        parts.save(connection, packer)
        insert_new(connection, cases, case_rows)
        connection.execute(sa.insert(suite_cases).values(suite_id=suite_id), member_rows)
    return bool(member_rows)


def recount(connection: Connection, suite_id: int) -> None:
    """Count a version's contents again after an erasure, which is the only thing that changes a version."""
    collector, plan, names = ContentsCollector(), get(connection, suite_id).plan, set()
    for member, case in members_with_cases(connection, suite_id):
        collector.count(member.position, member.stratum, case)
        names.add(member.name)
    # A stratum's name may be what had to go.
    strata = {stratum.name for stratum in collector.sized(plan).strata}
    values = {value for stratum in strata for value in re.split("[/+]", stratum)}
    plan.kept = [name for name in plan.kept if name in names]
    plan.topics = [topic for topic in plan.topics if topic.name in values]
    plan.merger = plan.merger if plan.merger and plan.merger.name in strata else None
    plan.adoptions = [
        replace(each, strata=[name for name in each.strata if name in strata])
        for each in plan.adoptions
        if not each.strata or strata.intersection(each.strata)
    ]
    _describe(connection, suite_id, plan, collector)


def _describe(connection: Connection, suite_id: int, plan: Plan, collector: ContentsCollector) -> Suite:
    texts = {"plan": codec.encode_text(collector.sized(plan)), "contents": codec.encode_text(collector.contents())}
    connection.execute(sa.update(suites).where(suites.c.id == suite_id).values(**texts))
    return get(connection, suite_id)


def versions(connection: Connection, name: str, most: int | None = None) -> list[Suite]:
    """List a suite's versions, newest first."""
    query = sa.select(suites).where(suites.c.name == name).order_by(suites.c.version.desc()).limit(most)
    return [_suite(row) for row in connection.execute(query)]


def differences(connection: Connection, earlier_id: int, later_id: int) -> Iterator[tuple[Difference, str, str]]:
    """Give each case that differs between two versions, with its name and stratum."""

    def only_in(one: int, other: int) -> dict[str, str]:
        listed = sa.select(*suite_cases.c["name", "stratum", "digest"])
        query = listed.where(suite_cases.c.suite_id == one).except_(listed.where(suite_cases.c.suite_id == other))
        return {name: stratum for name, stratum, _ in connection.execute(query)}

    before, after = only_in(earlier_id, later_id), only_in(later_id, earlier_id)
    for name, stratum in sorted((before | after).items()):
        yield "added" if name not in before else "changed" if name in after else "removed", name, stratum


def find(connection: Connection, reference: str) -> Suite:
    """Find a suite by reference: `NAME` is the latest version, and `NAME@2` the second."""
    name, _, version = codec.as_name(reference).partition("@")
    query = sa.select(suites).where(suites.c.name == name).order_by(suites.c.version.desc()).limit(1)
    if version:
        query = query.where(sa.cast(suites.c.version, sa.Text) == version.removeprefix("v"))
    if row := connection.execute(query).first():
        return _suite(row)
    known = ", ".join(f"{suite.name}@{suite.version}" for suite in latest(connection))
    remedy = f"the latest versions are {known}" if known else f"make one with `tracepin pin {name} --size 200`"
    raise UsageError(f"there is no suite {reference!r}; {remedy}")


def get(connection: Connection, suite_id: int) -> Suite:
    return _suite(connection.execute(sa.select(suites).where(suites.c.id == suite_id)).one())


def latest(connection: Connection) -> list[Suite]:
    newest = sa.select(sa.func.max(suites.c.id)).group_by(suites.c.name)
    query = sa.select(suites).where(suites.c.id.in_(newest)).order_by("name")
    return [_suite(row) for row in connection.execute(query)]


def _suite(row: Any) -> Suite:
    plan, contents = codec.decode(row.plan, Plan), codec.decode(row.contents, Contents)
    return Suite(row.id, row.name, row.version, plan, contents, in_utc(row.created_at))


def members(connection: Connection, suite_id: int, positions: Collection[int] | None = None) -> Iterator[Member]:
    query = sa.select(*suite_cases.c["position", "name", "stratum"]).where(suite_cases.c.suite_id == suite_id)
    if positions is not None:
        query = query.where(suite_cases.c.position.in_(positions))
    return (Member(*row) for row in stream(connection, query.order_by(suite_cases.c.position)))


def load_cases(connection: Connection, suite_id: int, positions: Iterable[int]) -> Iterator[tuple[int, Case]]:
    """Load the cases at these positions, in the same order. They come one at a time, so any number fit in memory."""
    query = sa.select(suite_cases.c.position, cases.c.body).join(cases).where(suite_cases.c.suite_id == suite_id)
    reader = parts.Reader(connection)
    for chunk in chunked(positions):
        bodies = dict(connection.execute(query.where(suite_cases.c.position.in_(chunk))).all())
        for position in chunk:
            if position not in bodies:
                raise OperationalError("a case was erased while it was being read; run the command again")
            yield position, _case(reader, bodies[position])


def mean_case_bytes(connection: Connection, suite_id: int) -> int:
    """Estimate the size of a case from a sample. Ordering by digest picks the same random cases each time."""
    query = sa.select(suite_cases.c.position).where(suite_cases.c.suite_id == suite_id).order_by(suite_cases.c.digest)
    sample = connection.scalars(query.limit(SIZE_SAMPLE)).all()
    return sum(len(codec.encode(case)) for _, case in load_cases(connection, suite_id, sample)) // max(1, len(sample))


def all_cases(connection: Connection) -> Iterator[tuple[str, Case]]:
    """Load every stored case, with its digest."""
    reader = parts.Reader(connection)
    for digest, body in stream(connection, sa.select(cases.c.digest, cases.c.body)):
        yield digest, _case(reader, body)


def _case(reader: parts.Reader, body: str) -> Case:
    case = reader.decode(body, Case)
    case.request = reader.unpacker.request(case.request)
    return case


def members_with_cases(connection: Connection, suite_id: int) -> Iterator[tuple[Member, Case]]:
    listed = list(members(connection, suite_id))
    loaded = load_cases(connection, suite_id, (member.position for member in listed))
    return ((member, case) for member, (_, case) in zip(listed, loaded, strict=True))
