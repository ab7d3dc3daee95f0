"""See how far traffic has moved from a suite's strata."""

import shlex
from collections import Counter
from datetime import timedelta
from typing import Literal, NamedTuple

from tracepin.model.suite import Suite
from tracepin.services.sampling import allocate
from tracepin.services.traffic import Traffic
from tracepin.store import dataset
from tracepin.store.database import Connection, Database

RECENT_DAYS = 7
STARVED_BELOW = 0.5  # of the cases that a new pin of the same size would give the stratum

Remark = Literal["new", "starved", "no traffic", ""]


class StratumDrift(NamedTuple):
    name: str
    cases: int
    share_then: float
    share_now: float
    remark: Remark


class Drift(NamedTuple):
    turns: int
    moved: float  # the share of traffic that would have to change stratum to match the suite's weights
    strata: list[StratumDrift]

    @property
    def is_covered(self) -> bool:
        return not any(stratum.remark in ("new", "starved") for stratum in self.strata)


def drift(database: Database, connection: Connection, suite: Suite, days: float = RECENT_DAYS) -> Drift:
    """Compare a suite's strata with the last `days` of stored traffic."""
    traffic, newest = Traffic.of_plan(database, connection, suite.plan), dataset.newest_time(connection)
    recent = traffic.turns(since=newest - timedelta(days=days)) if newest else iter(())
    now = Counter(stratum for _, stratum in traffic.with_strata(recent, suite.plan.axes))
    due = allocate(now, suite.size) if now else {}
    cases = Counter({stratum.name: stratum.cases for stratum in suite.plan.strata})
    then = Counter({stratum.name: stratum.traffic for stratum in suite.plan.strata})

    def remark(stratum: str) -> Remark:
        if stratum not in cases:
            return "new"
        if cases[stratum] < STARVED_BELOW * due.get(stratum, 0):
            return "starved"
        return "" if now[stratum] else "no traffic"

    strata = []
    for name in dict.fromkeys([*cases, *(name for name, _ in now.most_common())]):
        share_then, share_now = then[name] / max(1, suite.plan.traffic), now[name] / max(1, now.total())
        strata.append(StratumDrift(name, cases[name], share_then, share_now, remark(name)))
    return Drift(now.total(), sum(max(0, each.share_now - each.share_then) for each in strata), strata)


def pin_command(suite: Suite) -> str:
    """Give the command that pins a suite afresh, from all of today's strata."""
    options = [word for axis in suite.plan.axes for word in ("--by", axis)]
    options += ["--where", suite.plan.where] if suite.plan.where else []
    return shlex.join(["tracepin", "pin", suite.name, "--size", str(suite.size), *options])
