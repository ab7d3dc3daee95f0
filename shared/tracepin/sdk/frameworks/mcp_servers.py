"""Keeps each MCP server's handshake and lists with the agent's runs, and finds them again in a replay.

An app may ask for these once, long before a run, so every run gets all that the process knows.
"""

import re
import zlib
from string import ascii_lowercase
from typing import Any

from tracepin.model.trace import AgentRun
from tracepin.sdk import stubs
from tracepin.sdk.agents import current_run
from tracepin.sdk.stubs import refuse

Answers = dict[str, dict[str, Any]]  # for each request, its `result` or its `error`

MAX_SERVERS, MAX_ANSWERS = 20, 100
CREDENTIALS = re.compile(r"//[^/@\s]*@|(key|token|secret|pass|auth)\w*[=:\s]+(bearer\s+)?[^\s&]+")
RECORD_AGAIN = "record again, and call tracepin.record before the client is made"
# These let a first import, for which there is no case yet, get past its servers and define its own tools.
PLACEHOLDERS: Answers = {
    "initialize": {
        "result": {"protocolVersion": "2025-03-26", "capabilities": {}, "serverInfo": {"name": "", "version": ""}}
    },
    "tools/list": {"result": {"tools": []}},
    "prompts/list": {"result": {"prompts": []}},
    "resources/list": {"result": {"resources": []}},
    "resources/templates/list": {"result": {"resourceTemplates": []}},
}

_known: dict[str, Answers] = {}  # by fingerprint; replaced and never changed, since other threads read it
_matched: dict[str, str] = {}  # in a replay, the address that each recorded server was taken for
was_asked_on_import = False


def fingerprint(kind: str, address: str) -> str:
    """Reduce each word of a URL or a command to three letters, which tell servers apart and give no key away."""
    words = re.findall(r"\w+", CREDENTIALS.sub(" ", address.lower()))
    numbers = {zlib.crc32(word.encode()) for word in words}
    codes = ("".join(ascii_lowercase[number // 26**place % 26] for place in range(3)) for number in numbers)
    return " ".join([kind, *sorted(codes)])


def remember(server: str, answers: Answers) -> None:
    global _known
    _known = _newest(_known, {server: _newest(_known.get(server, {}), answers, MAX_ANSWERS)}, MAX_SERVERS)
    if run := current_run.get():  # What this run was told outranks what a server tells another user meanwhile.
        own = _state(run)["servers"]
        _set(run, servers=own | {server: own.get(server, {}) | answers})


def add_known_servers(run: AgentRun) -> None:
    if _known:
        own = _state(run)["servers"]
        _set(run, servers=own | {server: answers | own.get(server, {}) for server, answers in _known.items()})


def remember_error(error: dict[str, Any]) -> None:
    """Keep a failed call's code and data, since its step holds only the class and the words."""
    if run := current_run.get():
        _set(run, errors=[*_state(run)["errors"], error])


def recorded_error(message: str) -> dict[str, Any] | None:
    return next((error for error in _recorded()["errors"] if error["message"] == message), None)


def is_shared(tool: str) -> bool:
    """Say whether several servers offer a tool of this name. A replay goes by what was known at the recorded call."""
    if stubs.is_replay():
        return tool in _recorded()["shared"]
    run = current_run.get()
    if run is None or sum(tool in tool_names(answers) for answers in _known.values()) < 2:
        return False
    _set(run, shared=sorted({*_state(run)["shared"], tool}))
    return True


def tool_names(answers: Answers) -> list[str]:
    return [tool["name"] for answer in answers.values() for tool in answer.get("result", {}).get("tools", ())]


def match(server: str, name: str) -> str:
    """Find the recorded server whose address is most like this one, since hosts and folders differ in a replay."""
    global was_asked_on_import
    if not stubs.case:
        was_asked_on_import = True
        return server
    kind, *codes = server.split()
    likeness: dict[str, tuple[int, int]] = {
        each: (len(set(codes) & set(each.split())), -len(each))
        for each in _recorded()["servers"]
        if each.split()[0] == kind
    }
    best = [each for each in likeness if likeness[each] == max(likeness.values())]
    if len(best) > 1:
        refuse(
            f"an MCP server ({name}) matches several recorded servers equally well; "
            "give it the address that it has in production"
        )
    if not best or _matched.setdefault(best[0], server) != server:
        refuse(f"the agent uses an MCP server ({name}) that the case does not hold; {RECORD_AGAIN}")
    return best[0]


def recorded_answers(server: str) -> Answers:
    answers: Answers = _recorded()["servers"][server] if stubs.case else PLACEHOLDERS
    return answers


def _newest(old: dict[str, Any], new: dict[str, Any], limit: int) -> dict[str, Any]:
    kept = [item for item in old.items() if item[0] not in new]
    return dict([*kept, *new.items()][-limit:])


def _recorded() -> dict[str, Any]:
    return _filled(stubs.case.get("state") or {})


def _state(run: AgentRun) -> dict[str, Any]:
    return _filled(run.state)


def _filled(state: dict[str, Any]) -> dict[str, Any]:
    return {"servers": {}, "errors": [], "shared": [], **state.get("mcp", {})}


def _set(run: AgentRun, **parts: Any) -> None:
    run.state["mcp"] = run.state.get("mcp", {}) | parts
