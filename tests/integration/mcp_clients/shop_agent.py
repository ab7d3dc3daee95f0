"""An agent that connects to two MCP servers on import. Each input names the function that answers it."""

import asyncio
import os
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import httpx2
from mcp import Client, ClientSession, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

import tracepin

IS_PRODUCTION = __name__ == "__main__"
if IS_PRODUCTION:  # The replays do without a model, whose client is slow to import.
    import openai

    client = tracepin.record(openai.OpenAI(), redact=False)

NORTH = StdioServerParameters(
    command=sys.executable,
    args=[str(Path("shop_server.py").resolve()), "north", "--api-key", "hush-argument"],
    env={"EFFECTS": os.environ["EFFECTS"], "SHOP_KEY": "hush-variable"},
)
loop, stack = asyncio.new_event_loop(), AsyncExitStack()


async def connect():
    """North has the older handshake, and south the newer."""
    north = await stack.enter_async_context(ClientSession(*await stack.enter_async_context(stdio_client(NORTH))))
    await north.initialize()
    http = httpx2.AsyncClient(headers={"X-Key": "hush-header"}, verify=False)
    south = await stack.enter_async_context(Client(streamable_http_client(os.environ["SOUTH"], http_client=http)))
    return north, south, [tool.name for each in (north, south) for tool in (await each.list_tools()).tools]


north, south, TOOLS = loop.run_until_complete(connect())


@tracepin.tool
def defined_after_connecting(): ...


async def describe():
    return [north.instructions, south.instructions, *TOOLS]


async def refund():
    paid = await north.call_tool("north_refund", {"amount": 5}, meta={"token": "hush-meta"})
    declined = await south.call_tool("south_refund", {"amount": 500})
    try:
        await south.call_tool("south_refund", {"amount": -1})
    except MCPError as error:
        return [paid.structured_content, declined.is_error, str(error), error.code, error.data]


async def read():
    hours, greeting = await south.read_resource("shop://hours"), await north.get_prompt("greet", {"name": "the guest"})
    return [hours.contents[0].text, greeting.messages[0].content.text]


async def stock(server=north):
    return (await server.call_tool("stock", {"item": "tea"})).content[0].text


async def stock_elsewhere():
    return await stock(south)


async def use_a_new_server():
    with suppress(Exception):
        async with Client(StdioServerParameters(command=sys.executable, args=["shop_server.py", "east"])):
            pass


async def list_prompts():
    await north.list_prompts()


async def listen():
    async with south.listen(tools_list_changed=True):
        pass


@tracepin.agent
def answer(name):
    if IS_PRODUCTION:
        client.chat.completions.create(model="desk", messages=[{"role": "user", "content": name}])
    return loop.run_until_complete(globals()[name]())


if IS_PRODUCTION:
    for name in ("describe", "refund", "read", "stock"):
        answer(name)
    tracepin.flush()
    os._exit(0)  # The stdio server ends with its input.
