"""`tracepin target`: serve one Python function as a target, until a signal ends it."""

import asyncio
import os
import signal
from pathlib import Path

from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.model.arm import Agent
from tracepin_workers.agents.host import LOOPBACK_NAMES, CannotLoad, Host
from tracepin_workers.agents.targets import key_variables

TOKEN_VARIABLE = "TRACEPIN_TARGET_TOKEN"


async def serve(config: Config, function: str, host: str, port: int, processes: int) -> None:
    token = os.environ.get(TOKEN_VARIABLE)
    if not token and host not in LOOPBACK_NAMES:
        raise UsageError(f"anyone on the network could run the agent on {host}; set {TOKEN_VARIABLE}")
    hosted, ending = Host(Agent(function, str(Path.cwd())), processes, key_variables(config), token), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, ending.set)
    try:
        print(f"Serving {function} in replay mode on {await hosted.start(host, port)}", flush=True)
        await ending.wait()
    except CannotLoad as error:
        raise UsageError(f"{error}; name a function as module:function, from the working directory") from None
    except OSError as error:
        raise UsageError(f"cannot listen on {host}:{port} ({error}); give another --host or --port") from None
    finally:
        await hosted.close()
