"""Turn a reported trace into a case that lasts."""

import textwrap
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from msgspec import to_builtins
from msgspec.structs import replace

from tracepin import codec
from tracepin.config.expectations import Expectations
from tracepin.config.project import Config
from tracepin.config.written_cases import WrittenFile, case_settings, undefined_tools
from tracepin.errors import UsageError
from tracepin.files import parse_yaml, read_text, yaml_layout
from tracepin.model import templates
from tracepin.model.assertions import CallPattern, call_patterns
from tracepin.model.case import Case, Reference, Stub, Written, case_name
from tracepin.model.chat import INSTRUCTION_ROLES, instructions_of, text_of, tool_calls_of
from tracepin.services.redactor import installed_redactor, storable
from tracepin.services.refresh import Revised, latest_version, revise
from tracepin.services.traffic import Pick, Traffic
from tracepin.store import suites, traces
from tracepin.store.database import Connection, Database

Rules = dict[str, list[Any]]  # under `must` and `should`, as a case file has them


def add_for_good(
    database: Database, config: Config, name: str, wanted: Collection[str], rules: Rules, reason: str | None
) -> Revised:
    """Pin turns that no refresh or later pin takes out."""
    with database.write() as connection:
        suite = latest_version(connection, name)
        traffic = Traffic.of_plan(database, connection, replace(suite.plan, where=None))
        picks = _picks(connection, traffic, suite.plan.axes, wanted, one_turn=bool(rules))
        present = {member.name: member.position for member in suites.members(connection, suite.id)}
        plan = replace(suite.plan, kept=list(dict.fromkeys([*suite.plan.kept, *picks])))
        if not rules and plan.kept == suite.plan.kept:
            return Revised(suite, 0)
        if not rules:
            new = traffic.cases(pick for own_name, pick in picks.items() if own_name not in present)
            return Revised(revise(connection, suite, plan, (), new, reason), len(picks))
        assertions = storable(connection, config, Expectations.model_validate(rules).assertions(Path()), True)
        leaving = [present[own_name] for own_name in picks if own_name in present]
        earlier = {case.name: case.assertions for _, case in suites.load_cases(connection, suite.id, leaving)}
        cases = list(traffic.cases(picks.values()))
        _check_tools([case for _, case in cases], rules)
        asserted = (
            (stratum, replace(_without_reference(case), assertions=[*earlier.get(case.name, ()), *assertions]))
            for stratum, case in cases
        )
        return Revised(revise(connection, suite, plan, leaving, asserted, reason), len(picks))


def add_to_file(database: Database, config: Config, path: Path, wanted: Collection[str], rules: Rules) -> list[str]:
    """Append the turns as written cases, leaving the rest of the file as it is. Gives their names."""
    if not rules or path.suffix.lower() not in (".yaml", ".yml"):
        raise UsageError("a trace needs an assertion to become a case in a YAML file; give --must or --should")
    with database.write() as connection:
        traffic = Traffic(database, connection, None)
        cases = [case for _, case in traffic.cases(_picks(connection, traffic, (), wanted, one_turn=True).values())]
        if redactor := installed_redactor(config, connection):
            rules = redactor.value(rules)
    _check_tools(cases, rules)
    file = WrittenFile.read(path) if path.exists() else None
    if taken := {case.name for case in cases} & {case.name for case in (file.cases if file else ())}:
        raise UsageError(f"{path} has the case {min(taken)} already; add the rule to it there")
    entries = [_entry(_without_reference(case), file) | rules for case in cases]
    text = _appended(read_text(path) if file else _heading(cases[0]), entries, path)
    try:
        path.write_text(text, "utf-8", newline="\r\n" if file and b"\r\n" in path.read_bytes() else "\n")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; give another path") from None
    return [case.name for case in cases]


def _picks(
    connection: Connection, traffic: Traffic, axes: Sequence[str], wanted: Collection[str], *, one_turn: bool
) -> dict[str, Pick]:
    """Find the wanted turns, by case name. A trace's id stands for all its turns."""
    turns = [t for t in traces.replayable(connection) if t.trace_id in wanted or f"{t.trace_id}#{t.number}" in wanted]
    picks = {
        case_name(turn.trace_id, turn.number): Pick(turn.trace_id, turn.number, stratum)
        for turn, stratum in traffic.with_strata(turns, axes)
    }
    for name in wanted:
        own = [pick for pick in picks.values() if name in (pick.trace_id, f"{pick.trace_id}#{pick.number}")]
        if not own:
            raise UsageError(f"no replayable turn is named {name!r}; `tracepin traces show ID` says what a trace has")
        if one_turn and len(own) > 1:
            raise UsageError(f"{name} has {len(own)} turns; name the one that went wrong, such as {name}#{len(own)}")
    return picks


def _check_tools(cases: list[Case], rules: Rules) -> None:
    patterns = call_patterns(Expectations.model_validate(rules).assertions(Path()))
    for case in (case for case in cases if not case.agent):  # an agent may have tools that no model is offered
        if unknown := undefined_tools(case.request.get("tools"), patterns):
            raise UsageError(f"{case.name} has no tool named {unknown[0]}; check its name")


def _without_reference(case: Case) -> Case:
    """Drop a case's reference, since a fix should not be compared with a fault. Keep its tool results as stubs."""
    steps = (case.agent.reference if case.agent and case.agent.reference else case.reference).steps
    made = [pair for step in steps for pair in zip(tool_calls_of(step.message), step.results, strict=False)]
    names = [call.name for call, _ in made]
    stubs = []
    for call, result in made:
        # Only the calls of a tool that was called several times need telling apart.
        arguments = call.arguments if names.count(call.name) > 1 and isinstance(call.arguments, dict) else {}
        stubs.append(Stub(CallPattern(call.name, arguments), result.get("value", text_of(result))))
    agent = case.agent and replace(case.agent, reference=Reference([], None))
    return replace(case, reference=Reference([], None), agent=agent, written=Written(stubs))


def _entry(case: Case, file: WrittenFile | None) -> dict[str, Any]:
    messages, variables = case.request["messages"], {}
    if file and (template := file.template):
        prompt = text_of(instructions_of(messages) or {}).strip()
        variables = next(iter(templates.readings(template, prompt)), {})
        if template.filled(file.settings.variables | variables) is None:
            raise UsageError(f"the prompt of {file.path} does not fit that of {case.name}; add it to a new file")
        messages = [message for message in messages if message["role"] not in INSTRUCTION_ROLES]
    asks = messages[-1]["role"] == "user" and isinstance(messages[-1].get("content"), str)
    stubs = case.written.stubs if case.written else ()
    entry = {
        "name": case.name,
        "tags": ["incident"],
        "variables": variables,
        "history": messages[:-1] if asks else messages,
        "input": messages[-1]["content"] if asks else None,
        "tools": None if file and file.tools else case.request.get("tools"),
        "stubs": [to_builtins(stub.call) | {"result": stub.result} for stub in stubs],
    }
    return {key: value for key, value in entry.items() if value}


def _heading(case: Case) -> str:
    parameters = {key: value for key, value in case.request.items() if key not in ("model", "messages", "tools")}
    given = {"model": case.request.get("model"), "parameters": parameters}
    return "".join(_dump({key: value}) for key, value in given.items() if value)


def _dump(value: Any) -> str:
    return yaml.safe_dump(codec.decode(codec.encode(value)), allow_unicode=True, sort_keys=False, width=110)


def _appended(text: str, entries: list[dict[str, Any]], path: Path) -> str:
    """Append cases to YAML text, rewriting nothing so that comments stay. Fail unless it reads back as intended."""
    before = parse_yaml(text, str(path))
    intended = before | {"cases": [*(before.get("cases") or ()), *entries]}
    case_settings(intended, str(path))
    text, indent = text.rstrip("\n") + "\n" if text else "", 2
    if "cases" not in before:
        text += "cases:\n"
    elif layout := yaml_layout(text):
        indent = layout["cases"].lc.col
    text += textwrap.indent(_dump(entries), " " * indent)
    with suppress(UsageError):
        if parse_yaml(text, str(path)) == intended:
            return text
    raise UsageError(
        f"cannot append to {path}; make `cases` its last key, written as a list with `- ` before each item"
    )
