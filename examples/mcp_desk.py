"""The rail desk with its tools on two MCP servers: one that it starts, and one that it reaches over HTTP."""

import atexit
import json
import os
import sys
from contextlib import ExitStack
from functools import cache

import openai
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters

import tracepin

PROMPT = "You are the help desk of a railway. Look things up before you answer, and keep to the fare rules."
TIMETABLE = StdioServerParameters(command=sys.executable, args=["mcp_servers.py", "timetable"])
BOOKINGS = os.environ["RAILWAY_SERVER_URL"]

client = tracepin.record(openai.OpenAI())  # before any server is connected, so that its handshake is recorded


@cache
def connect() -> tuple[BlockingPortal, list[Client]]:
    """Connect once, for all questions. The portal runs the async MCP clients for this sync code."""
    stack = ExitStack()
    atexit.register(stack.close)
    portal = stack.enter_context(start_blocking_portal())
    return portal, [stack.enter_context(portal.wrap_async_context_manager(Client(at))) for at in (TIMETABLE, BOOKINGS)]


@tracepin.agent
def answer(question: str) -> str:
    portal, servers = connect()
    tools, server_of = [], {}
    for server in servers:
        for tool in portal.call(server.list_tools).tools:
            function = {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
            tools.append({"type": "function", "function": function})
            server_of[tool.name] = server

    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": question}]
    while True:
        message = client.chat.completions.create(model="desk", messages=messages, tools=tools).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            name, arguments = call.function.name, json.loads(call.function.arguments)
            result = portal.call(server_of[name].call_tool, name, arguments)
            text = "\n".join(part.text for part in result.content)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
