"""Gather the assertions that are fixed in a run's spec, and the judge, embedder and functions that they need."""

import fnmatch
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.model.arm import Arm
from tracepin.model.assertions import ScopedAssertions, call_patterns, needs_of
from tracepin.model.chat import tool_schemas
from tracepin.model.run import BASELINE
from tracepin.model.suite import Suite
from tracepin.services.redactor import storable
from tracepin.services.suite_files import FROM_FILE
from tracepin.store import suites
from tracepin.store.database import Connection

# `tracepin lint` foretells these refusals.
ASSERTIONS_ARE_OFF = "written cases have only assertions, which the policy switches off; switch them on"
JUDGE_IS_OFF = "a `criterion` needs the judge, which is off; set judge.model"


@dataclass
class RunAssertions:
    shared: list[ScopedAssertions] = field(default_factory=list)
    needs_judge: bool = False
    embedder: tuple[str, str] | None = None
    functions: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    repeated: list[int] = field(default_factory=list)


def gather_assertions(connection: Connection, config: Config, suite: Suite, arms: list[Arm]) -> RunAssertions:
    gathered = RunAssertions()
    if config.policy.action("assertions") == "off":
        if suite.is_written:
            raise UsageError(ASSERTIONS_ARE_OFF)
        return gathered
    configured = list(_configured(connection, config, suite, gathered.notes))
    for scoped in configured:
        scoped.assertions = storable(connection, config, scoped.assertions, bool(suite.contents.redacted_with))
    gathered.shared = [*configured, *suite.plan.assertions]
    gathered.repeated = list(_with_own_must(connection, suite, gathered.shared))
    _check_tools(config, suite, arms, gathered)
    needs = {*suite.contents.needs, *(need for scoped in gathered.shared for need in needs_of(scoped.assertions))}
    gathered.needs_judge, gathered.functions = "judge" in needs, sorted(needs - {"judge", "embeddings"})
    if gathered.needs_judge and config.judge is None:
        raise UsageError(JUDGE_IS_OFF)
    if "embeddings" in needs:
        if config.embeddings is None:
            raise UsageError("`similar` needs an embedding model; set embeddings.model, such as text-embedding-3-small")
        gathered.embedder = config.locate(config.embeddings.model)
    return gathered


def _with_own_must(connection: Connection, suite: Suite, shared: list[ScopedAssertions]) -> Iterator[int]:
    """Find the written cases that have a `must`, and the pinned ones that a `must` names.

    A rule for a whole stratum is tried once in each of many cases. These would get one try in all.
    """
    if not (suite.contents.written or suite.contents.asserted or any(scoped.case for scoped in shared)):
        return
    for member, case in suites.members_with_cases(connection, suite.id):
        scopes = (s for s in shared if s.covers(member.stratum, member.name) and (s.case or case.written))
        if any(each.must for each in (*case.assertions, *(each for scoped in scopes for each in scoped.assertions))):
            yield member.position


def _check_tools(config: Config, suite: Suite, arms: list[Arm], gathered: RunAssertions) -> None:
    """Refuse an assertion on a tool that no case is offered, since it could never fail.

    One that the config sets for every suite may be meant for another suite, so it only gets a note.
    """
    new = (tool_schemas({"tools": change.tools}) for arm in arms for change in (arm.production, arm.change))
    known = {*suite.contents.offered_tools, *suite.contents.tools}.union(*new)

    def unknown(scopes: Iterable[ScopedAssertions], *more: str) -> set[str]:
        named = {*more, *(pattern.tool for scoped in scopes for pattern in call_patterns(scoped.assertions))}
        return {tool for tool in named if not fnmatch.filter(known, tool)}

    general = unknown(ScopedAssertions(entry.assertions(Path())) for entry in config.assertions if entry.suite is None)
    gathered.notes += (
        f"The config has assertions on the tool {tool}, which this suite lacks." for tool in sorted(general)
    )
    gathered.tools = sorted(unknown(gathered.shared, *suite.contents.asserted_tools) - general)
    if gathered.tools and not arms[BASELINE].agent:
        raise UsageError(
            f"an assertion names the tool {gathered.tools[0]}, which is not available in any case; check its name"
        )


def _configured(connection: Connection, config: Config, suite: Suite, notes: list[str]) -> Iterator[ScopedAssertions]:
    names = {name.removesuffix(FROM_FILE) for name in (suite.name, suite.plan.pinned) if name}
    if elsewhere := {entry.suite for entry in config.assertions if entry.suite} - names:
        known = {each.name.removesuffix(FROM_FILE) for each in suites.latest(connection)}
        notes += (
            f"The config has assertions for {name}, but there is no suite of that name."
            for name in sorted(elsewhere - known)
        )
    for entry in config.assertions:
        if entry.suite not in (None, *names):
            continue
        scoped = ScopedAssertions(entry.assertions(Path()), entry.stratum, entry.case)
        if any(scoped.covers(member.stratum, member.name) for member in suites.members(connection, suite.id)):
            yield scoped
            continue
        scope = f"the case {entry.case}" if entry.case else f"the stratum {entry.stratum}"
        if entry.suite:
            raise UsageError(f"the config has assertions for {scope}, which {entry.suite} lacks; check the name")
        notes.append(f"The config has assertions for {scope}, which this suite lacks.")
