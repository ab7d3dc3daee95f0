"""Short ways to write conversations in chat shape."""

import json

from tracepin.model.case import case_from_turn
from tracepin.model.trace import turns_of
from tracepin.traces.audit import mark_gaps
from tracepin.traces.formats import read_trace

TOOLS = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("find", "pay")]


def system(text="Be brief."):
    return {"role": "system", "content": text}


def user(text="Hello"):
    return {"role": "user", "content": text}


def says(text="Done."):
    return {"role": "assistant", "content": text}


def calls(*names, **arguments):
    """Each call's id is its tool's name."""
    functions = ({"name": name, "arguments": json.dumps(arguments)} for name in names)
    made = [{"id": function["name"], "type": "function", "function": function} for function in functions]
    return {"role": "assistant", "content": None, "tool_calls": made}


def result(call_id, content="ok"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def chat(*messages, **fields):
    return {"id": "t", "model": "desk", "tools": TOOLS, "messages": list(messages or (user(), says()))} | fields


def trace_of(record):
    trace = read_trace(record)
    mark_gaps(trace)
    return trace


def cases_of(record):
    trace = trace_of(record)
    return [case_from_turn(trace, turn) for turn in turns_of(trace) if not turn.gaps]
