"""`tracepin target`: serve one Python function as a target, until a signal ends it."""

import asyncio
import os
import signal
from pathlib import Path

from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.model.arm import Agent
from tracepin_workers.agents.host import LOOPBACK_NAMES, Host
from tracepin_workers.agents.targets import key_variables
from tracepin_workers.providers.faults import Misconfigured

TOKEN_VARIABLE = "TRACEPIN_TARGET_TOKEN"


async def serve(config: Config, function: str, host: str, port: int, processes: int | None) -> None:
    token = os.environ.get(TOKEN_VARIABLE)
    if not token and host not in LOOPBACK_NAMES:
        raise UsageError(f"anyone on the network could run the agent on {host}; set {TOKEN_VARIABLE}")
    settings = config.replay.model_copy(update={"processes": processes or config.replay.processes})
    hosted, stopping = Host(Agent(function, str(Path.cwd())), settings, key_variables(config), token), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    try:
        url = await hosted.start(host, port)
        print(f"Serving {function} in replay mode on {url}, under the {hosted.guard} guard", flush=True)
        await stopping.wait()
    except Misconfigured as error:
        raise UsageError(str(error)) from None
    except OSError as error:
        raise UsageError(f"cannot listen on {host}:{port} ({error}); give another --host or --port") from None
    finally:
        await hosted.close()
