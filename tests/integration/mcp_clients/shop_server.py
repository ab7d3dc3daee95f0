"""An MCP server that notes in a file each time that it starts or does something."""

import os
import socket
import sys
from pathlib import Path

import uvicorn
from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

NAME = sys.argv[1]
server = MCPServer(NAME, instructions=f"This is {NAME}.", log_level="CRITICAL")


def note(what):
    with Path(os.environ["EFFECTS"]).open("a") as effects:
        print(NAME, what, file=effects)


@server.tool()
def stock(item: str) -> str:
    note("stock")
    return f"{NAME} has {item}"


@server.tool(name=f"{NAME}_refund")
def refund(amount: int) -> int:
    note("refund")
    if amount < 0:
        raise MCPError(-32602, "the amount is negative", {"least": 0})
    if amount > 100:
        raise ToolError("that is too much")
    return amount


@server.resource("shop://hours")
def hours() -> str:
    note("hours")
    return "nine to five"


@server.prompt()
def greet(name: str) -> str:
    note("greet")
    return f"Greet {name}."


note("started")
if NAME == "north":
    server.run("stdio")
else:
    listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listener])
