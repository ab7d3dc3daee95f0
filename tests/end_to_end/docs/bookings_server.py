"""The reader's own MCP server, which the agents' guide takes for granted. It notes each refund in a file."""

from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("bookings", log_level="WARNING")


@server.tool()
def get_booking(booking: str) -> str:
    return "A flexible fare."


@server.tool()
def check_fare_rules(booking: str) -> str:
    return "Refundable until departure."


@server.tool()
def issue_refund(booking: str) -> str:
    with Path(__file__).with_name("refunds.log").open("a") as ledger:
        print(booking, file=ledger)
    return "Refunded."


if __name__ == "__main__":
    server.run("stdio")
