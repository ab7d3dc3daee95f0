"""Small HTTP servers on the running event loop."""

from typing import Any

from aiohttp import web

from tracepin import codec
from tracepin_workers.sandbox.launch import LARGEST_BODY


async def listen(routes: list[web.RouteDef], host: str = "127.0.0.1", port: int = 0) -> tuple[web.AppRunner, str]:
    """Start a server, and give it with its address. A handler is cancelled when its client leaves."""
    app = web.Application(client_max_size=LARGEST_BODY)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, host, port).start()
    return runner, f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"


def json_response(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=codec.encode(value), status=status, content_type="application/json")


async def json_object(request: web.BaseRequest) -> dict[str, Any]:
    try:
        return codec.decode(await request.read(), dict[str, Any])
    except (ValueError, RecursionError):
        raise web.HTTPBadRequest(text="the body must be a JSON object") from None
