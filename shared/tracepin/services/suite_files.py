"""A suite as a file that can be reviewed, committed, and run with an empty database."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate, chain
from pathlib import Path
from typing import IO, Any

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
from tracepin.packing import MAX_UNPACKED_BYTES, Packer, Unpacker, most_plain_bytes
from tracepin.services.pin import check_name
from tracepin.store import judge_pins, suites
from tracepin.store.database import SUITES_LOCK, Connection, lock
from tracepin.store.parts import BATCH_BYTES

PLAIN, PACKED = 1, 2  # the formats
FROM_FILE = ".file"  # ends the name under which a file is run, so that it never becomes the stored suite's latest


class _Member(Struct):
    stratum: str
    case: Case


class _File(Struct, kw_only=True):
    format: int
    name: str
    judge: JudgePin | None = None
    plan: Plan
    shared: dict[str, Any]  # the parts that cases name by digest
    cases: list[_Member]


def export(connection: Connection, suite: Suite, path: Path) -> None:
    """Write a suite to a file. It is packed if its cases would repeat too much of one another."""
    may_lose_changes = not (suite.contents.accepted or suite.plan.undone_run)
    if may_lose_changes and path.is_file() and b'"is_accepted": true' in path.read_bytes():
        raise UsageError(
            f"{path} holds accepted changes that {suite.name}@{suite.version} lacks; "
            f"keep them with `tracepin suite import {path}`, or delete the file first"
        )
    # With no SQL in it, a file can bring none into a database.
    plan = replace(suite.plan, accepted_run=None, undone_run=None, file_digest=None, where=None)
    pinned, name = judge_pins.current(connection, suite.name), suite.name.removesuffix(FROM_FILE)
    form = PACKED if _repeats_much(connection, suite) else PLAIN
    head = _as_text({"format": form, "name": name, "judge": pinned.pin if pinned else None, "plan": plan})
    # Scratch files keep memory flat, and leave the old file whole if the suite cannot be read.
    with _scratch_file() as shared, _scratch_file() as cases:
        for member, parts in _entries(connection, suite, form):
            _append(cases, _as_text(member))
            for digest, body in parts.items():
                _append(shared, f'"{digest}": {_as_text(codec.decode(body))}')
        shared.seek(0)
        cases.seek(0)
        start, middle = head.removesuffix("\n}") + ',\n "shared": {', '\n },\n "cases": ['
        _write(path, chain([start], shared, [middle], cases, ["\n ]\n}"]))


def _entries(connection: Connection, suite: Suite, form: int) -> Iterator[tuple[_Member, dict[str, bytes]]]:
    """Give each case as a file of this format holds it, with the parts that no earlier case has."""
    packer, seen = Packer(), set[str]()
    for member, case in suites.members_with_cases(connection, suite.id):
        packer = Packer() if packer.size > BATCH_BYTES else packer
        case = replace(case, request=packer.request(case.request))
        entry = _Member(member.stratum, packer.share(case) if form == PACKED else case)
        yield entry, {digest: body for digest, body in packer.parts.items() if digest not in seen}
        seen.update(packer.parts)
        packer.parts.clear()


def _repeats_much(connection: Connection, suite: Suite) -> bool:
    def sizes(form: int) -> Iterator[int]:
        entries = _entries(connection, suite, form)
        return (len(codec.encode(member)) + sum(map(len, parts.values())) for member, parts in entries)

    most = most_plain_bytes(sum(sizes(PACKED)))
    return any(total > most for total in accumulate(sizes(PLAIN)))


def _scratch_file() -> IO[str]:
    return tempfile.TemporaryFile("w+", encoding="utf-8", errors="backslashreplace")


def _append(items: IO[str], item: str) -> None:
    items.write(("," if items.tell() else "") + f"\n{item}".replace("\n", "\n  "))


def load(connection: Connection, path: Path, *, under_own_name: bool) -> Suite:
    """Store the file's suite, unless a version with just this content is there, and hold it to the file's judge."""
    with _explained(path):
        file, digest = _read(path)
    check_name(name := file.name + ("" if under_own_name else FROM_FILE))
    lock(connection, SUITES_LOCK)
    if file.judge and under_own_name:
        _import_judge(connection, name, file.judge)
    elif file.judge:
        _follow_judge(connection, name, file.judge, codec.as_name(str(path)))
    versions = suites.versions(connection, name)[: 1 if under_own_name else None]
    known = next((each for each in versions if each.plan.file_digest == digest and each.size == len(file.cases)), None)
    with _explained(path):
        return known or suites.add(connection, name, replace(file.plan, file_digest=digest, where=None), _members(file))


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


def _read(path: Path) -> tuple[_File, str]:
    """Read a file, and digest all of it but its judge."""
    decoded = msgspec.convert(codec.decode(read_text(path)), dict[str, Any])
    if (form := decoded.get("format", PLAIN)) not in (PLAIN, PACKED):
        raise UsageError(f"{path} has format {form!r}, which needs a newer tracepin")
    digest = codec.fingerprint(decoded | {"judge": None})
    if form == PACKED:
        unpacker = Unpacker(msgspec.convert(decoded.get("shared"), dict[str, Any]), MAX_UNPACKED_BYTES)
        decoded["cases"] = [unpacker.expand(member) for member in msgspec.convert(decoded.get("cases"), list[Any])]
    return msgspec.convert(decoded, _File), digest


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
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
    unpacker = Unpacker(file.shared)
    if len({member.case.name for member in file.cases}) != len(file.cases) or not file.cases:
        raise ShapeError("it needs at least one case, and no two of one name")
    for member in file.cases:
        case = replace(member.case, name=codec.as_name(member.case.name))
        try:
            if not isinstance(case.request.get("messages"), list):
                raise ShapeError("messages must be a list")
            case.request = unpacker.request(case.request)
            case.request["messages"] = read_messages(case.request["messages"])
            if "tools" in case.request:
                case.request["tools"] = read_tools(case.request["tools"])
            for step in case.reference.steps:
                if len(read_message(step.message).get("tool_calls") or ()) < max(1, len(step.results)):
                    raise ShapeError("a step has fewer tool calls than results")
        except ShapeError as error:
            raise ShapeError(f"case {case.name}: {error}") from None
        yield codec.as_name(member.stratum), case
