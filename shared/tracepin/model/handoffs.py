"""Finds where one agent handed a question to another, as the OpenAI Agents SDK does, so that both make one turn."""

import re

from tracepin.model.chat import Message, Request, instructions_of, text_of
from tracepin.model.trace import Call, Trace, continues

DESCRIPTION = re.compile(r"Handoff to the .* agent to handle the request\.")
RESULT = re.compile(r"""\{["']assistant["']: ?["'][^\n]*["']\}""")


def described_handoffs(request: Request) -> set[str]:
    """Name the offered tools that have the SDK's own description of a handoff. A tool's name proves nothing."""
    functions = (tool["function"] for tool in request.get("tools") or () if "function" in tool)
    return {function["name"] for function in functions if DESCRIPTION.match(str(function.get("description")))}


def mark_handoffs(trace: Trace) -> None:
    """Mark each call that follows a handoff. This is done on import, so that stored turns keep their numbers."""
    runs = (run for call in trace.calls if call.agent_run for run in call.agent_run.tools)
    recorded = {run.name for run in runs if isinstance(run.result, dict) and run.result.keys() == {"assistant"}}
    for place, call in enumerate(trace.calls):
        if call.response and call.response.get("tool_calls"):
            _mark_next(call, trace.calls[place + 1 :], recorded)


def _mark_next(call: Call, later: list[Call], recorded: set[str]) -> None:
    assert call.response
    made = {each["id"]: each["function"]["name"] for each in call.response["tool_calls"]}
    following = next((each for each in later if made.keys() & closing_results(each.request).keys()), None)
    if following and continues(call, following):
        return
    results = closing_results(following.request) if following else {}
    known = recorded | described_handoffs(call.request)
    handoffs = [key for key in made if RESULT.fullmatch(text_of(results.get(key, {})))]
    if not following:  # A filter may have taken the handoff out of the next agent's history.
        handoffs = [key for key, name in made.items() if name in known]
        following = later[0] if later and _is_taken_over(call, later[0]) else None
    if following and handoffs:
        for attempt in later:
            if attempt.request == following.request:
                attempt.handoff = handoffs[0]
                if attempt.error is None:
                    break


def closing_results(request: Request) -> dict[str, Message]:
    """Give the tools' results that a request ends with, by the ids of their calls."""
    results = {}
    for message in reversed(request["messages"]):
        if message["role"] != "tool":
            break
        results[message.get("tool_call_id", "")] = message
    return results


def _is_taken_over(call: Call, later: Call) -> bool:
    """Say whether another agent has the same question. A nested history quotes it, and may have no user's message."""
    before, after = call.request["messages"], later.request["messages"]
    if instructions_of(before) == instructions_of(after) and call.request.get("tools") == later.request.get("tools"):
        return False
    return _question(before) in _question(after) or not _question(after)


def _question(messages: list[Message]) -> str:
    return next((text_of(message) for message in reversed(messages) if message["role"] == "user"), "")
