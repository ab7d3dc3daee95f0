"""A suite as a file that can be reviewed, committed, and run with an empty database."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.files import read_text
from tracepin.model.case import Case
from tracepin.model.chat import ShapeError, read_message, read_messages, read_tools
from tracepin.model.judge import JudgePin
from tracepin.model.suite import Plan, Suite
from tracepin.services.pin import check_name
from tracepin.store import judge_pins, suites
from tracepin.store.database import Connection
from tracepin.store.packing import Packer

FORMAT = 1
FROM_FILE = ".file"  # ends the name under which a file is run, so that it never becomes the stored suite's latest


class _Member(Struct):
    stratum: str
    case: Case


class _File(Struct, kw_only=True):
    format: int
    name: str
    judge: JudgePin | None = None
    plan: Plan
    shared: dict[str, Any]  # system prompts and tool lists, which cases name by digest
    cases: list[_Member]


def export(connection: Connection, suite: Suite, path: Path) -> None:
    """Write a suite to a file. Its cases wait in a scratch file, since their shared parts are written first."""
    may_lose_changes = not (suite.contents.accepted or suite.plan.undone_run)
    if may_lose_changes and path.is_file() and b'"is_accepted": true' in path.read_bytes():
        raise UsageError(
            f"{path} holds accepted changes that {suite.name}@{suite.version} lacks; "
            f"keep them with `tracepin suite import {path}`, or delete the file first"
        )
    packer = Packer()
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="backslashreplace") as cases:
        for number, (member, case) in enumerate(suites.members_with_cases(connection, suite.id)):
            entry = _as_text(_Member(member.stratum, replace(case, request=packer.pack(case.request))))
            cases.write(("," if number else "") + f"\n{entry}".replace("\n", "\n  "))
        shared = {digest: codec.decode(body) for digest, body in packer.parts.items()}
        # With no SQL in it, a file can bring none into a database.
        plan = replace(suite.plan, accepted_run=None, undone_run=None, file_digest=None, where=None)
        pinned, name = judge_pins.current(connection, suite.name), suite.name.removesuffix(FROM_FILE)
        head = _File(format=FORMAT, name=name, judge=pinned.pin if pinned else None, plan=plan, shared=shared, cases=[])
        cases.seek(0)
        _write(path, chain([_as_text(head).removesuffix("]\n}")], cases, ["\n ]\n}"]))


def load(connection: Connection, path: Path, *, under_own_name: bool) -> Suite:
    """Store the file's suite, unless a version with just this content is there, and hold it to the file's judge."""
    file, members = _read(path)
    name, digest = file.name + ("" if under_own_name else FROM_FILE), codec.fingerprint(replace(file, judge=None))
    check_name(name)
    if file.judge and under_own_name:
        _import_judge(connection, name, file.judge)
    elif file.judge:
        _follow_judge(connection, name, file.judge, codec.as_name(str(path)))
    versions = suites.versions(connection, name)[: 1 if under_own_name else None]
    known = next((each for each in versions if each.plan.file_digest == digest and each.size == len(members)), None)
    return known or suites.add(connection, name, replace(file.plan, file_digest=digest, where=None), members)


def write_judge(path: Path, pin: JudgePin) -> None:
    """Write a judge pin into a suite file, leaving its other contents as they are."""
    _write(path, [_as_text(codec.decode(read_text(path)) | {"judge": pin})])


def _import_judge(connection: Connection, name: str, pin: JudgePin) -> None:
    """Store a file's judge unless the suite has had it before, so that an old file undoes no later acceptance."""
    if not any(_is_copy(each.pin, pin) for each in judge_pins.history(connection, name)):
        judge_pins.add(connection, name, pin)


def _follow_judge(connection: Connection, name: str, pin: JudgePin, file: str) -> None:
    """Make a file's judge the current one, so that the file runs the same with any database."""
    pinned = judge_pins.current(connection, name)
    if not (pinned and pinned.file == file and _is_copy(pinned.pin, pin)):
        judge_pins.add(connection, name, pin, file)


def _is_copy(stored: JudgePin, in_file: JudgePin) -> bool:
    """Say whether two pins are the same, apart from served models that runs have added to the stored one."""
    return replace(stored, served=in_file.served) == in_file and in_file.served.items() <= stored.served.items()


def _read(path: Path) -> tuple[_File, list[tuple[str, Case]]]:
    try:
        decoded = codec.decode(read_text(path))
        if isinstance(decoded, dict) and decoded.get("format", FORMAT) != FORMAT:
            raise UsageError(f"{path} has format {decoded['format']!r}, which needs a newer tracepin")
        file = msgspec.convert(decoded, _File)
        return file, list(_members(file))
    except (ValueError, RecursionError) as error:
        remedy = "correct it, or write it with `tracepin suite export`"
        raise UsageError(f"{path} is not a suite file ({error}); {remedy}") from None


def _as_text(value: Any) -> str:
    return json.dumps(msgspec.to_builtins(value), indent=1, ensure_ascii=False)


def _write(path: Path, parts: Iterable[str]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(chain(parts, "\n"))
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; give another path") from None


def _members(file: _File) -> Iterator[tuple[str, Case]]:
    """Yield a file's cases with their strata. People edit these files, so each is checked as a trace would be."""

    def part(value: Any) -> Any:
        if isinstance(value, str) and value not in file.shared:
            raise ShapeError(f"{value[:40]} is not under shared")
        return file.shared[value] if isinstance(value, str) else value

    if len({member.case.name for member in file.cases}) != len(file.cases) or not file.cases:
        raise ShapeError("it needs at least one case, and no two of one name")
    for member in file.cases:
        case = replace(member.case, name=codec.as_name(member.case.name))
        try:
            packed = case.request.get("messages")
            messages = list(map(part, packed)) if isinstance(packed, list) else None
            case.request = case.request | {"messages": read_messages(messages)}
            if "tools" in case.request:
                case.request["tools"] = read_tools(part(case.request["tools"]))
            for step in case.reference.steps:
                if len(read_message(step.message).get("tool_calls") or ()) < max(1, len(step.results)):
                    raise ShapeError("a step has fewer tool calls than results")
        except ShapeError as error:
            raise ShapeError(f"case {case.name}: {error}") from None
        yield codec.as_name(member.stratum), case
