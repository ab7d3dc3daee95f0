"""The railway's two MCP servers, which know nothing of tracepin: `python mcp_servers.py timetable|bookings`."""

import socket
import sys

import railway
import uvicorn
from mcp.server import MCPServer

timetable = MCPServer("timetable", log_level="WARNING")
bookings = MCPServer("bookings", log_level="WARNING")


@timetable.tool()
def find_trains(booking: str) -> list[str]:
    """The next departures for a booking."""
    return railway.departures(booking)


@bookings.tool()
def get_booking(booking: str) -> dict:
    """Look up a booking."""
    return railway.booking(booking)


@bookings.tool()
def check_fare_rules(booking: str) -> str:
    """Whether a booking can be refunded."""
    return railway.fare_rules(booking)


@bookings.tool()  # moves money in production, and no replay reaches it
def issue_refund(booking: str) -> str:
    """Pay a booking back."""
    return railway.pay_back(booking)


if __name__ == "__main__":
    if sys.argv[1] == "timetable":
        timetable.run("stdio")
    else:
        listener = socket.create_server(("127.0.0.1", 0))
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
        uvicorn.Server(uvicorn.Config(bookings.streamable_http_app(), log_level="warning")).run([listener])
