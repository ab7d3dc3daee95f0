"""The guarded process. It imports the agent once, and forks for each replay, so that none sees another's state.

The worker hands it a channel for the import, and then one for each replay. On each, the child sends the sockets that
it listens on, which the worker serves, and then the two exchange lines of JSON.
"""

import gc
import os
import resource
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from tracepin import codec
from tracepin.sdk import stubs
from tracepin.sdk.frameworks import mcp_servers
from tracepin_workers.sandbox import namespaces
from tracepin_workers.sandbox.entry import CannotReplay, EntryPoint
from tracepin_workers.sandbox.hooks import AuditGuard
from tracepin_workers.sandbox.launch import Guard, Launch

REAP_EVERY_S = 0.05


class Child:
    def __init__(self, launch: Launch, control: socket.socket) -> None:
        self._launch, self._control, self._scratch = launch, control, Path(launch.scratch)
        self._channel = self._next_channel()
        self._replays: dict[int, socket.socket] = {}  # by process id
        self._guard: Guard = "hooks"
        if launch.guard != "hooks" and namespaces.are_available(self._scratch):
            self._guard = "namespace"
            namespaces.enter(self._scratch, launch.allowed)
        self._gateway = socket.create_server((namespaces.LOOPBACK, 0))
        self._address = self._gateway.getsockname()
        self._entry = EntryPoint(launch)
        self._hooks = AuditGuard(launch, self._guard, self._address, lambda message: self._say({"unfit": message}))

    def serve(self) -> NoReturn:
        self._point_clients_at_the_gateway()
        self._hand_over_listeners()
        self._hooks.install()
        self._say(self._outcome_of(self._prepare))
        self._channel.close()
        self._folder = Path.cwd()
        while True:
            if select.select([self._control], [], [], REAP_EVERY_S if self._replays else None)[0]:
                self._fork_replay()
            self._reap()

    def _prepare(self) -> dict[str, Any]:
        before = _open_files()
        if self._launch.libraries is None:
            self._entry.load()
        else:
            _import_all(self._launch.libraries)
        # A fork would lose such a thread, and share such a file with every other replay.
        can_fork = _threads() == 1 and _open_files() == before and not mcp_servers.was_asked_on_import
        return {
            "guard": self._guard,
            "tools": sorted(stubs.registered),
            "defaults": stubs.defaults,
            "can_fork": can_fork,
        }

    def _fork_replay(self) -> None:
        self._channel = self._next_channel()
        with self._channel.makefile("rb") as lines:
            case = codec.decode(lines.readline())
        _import_all(case.pop("libraries"))  # Earlier replays imported these late, and each would pay for it again.
        gc.freeze()  # Otherwise a collection in the fork would copy every page.
        if replay := os.fork():
            self._replays[replay] = self._channel
            return
        try:
            os.setsid()
            for other in (self._control, *self._replays.values()):
                other.close()
            if self._guard == "namespace":
                namespaces.enter_for_replay(self._scratch, self._launch.allowed)
                self._gateway = socket.create_server(self._address)
            os.chdir(self._folder)
            self._hand_over_listeners()
            before = resource.getrusage(resource.RUSAGE_SELF)
            outcome = self._outcome_of(lambda: {"answer": self._entry.answer(case)})
            grown_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before.ru_maxrss
            self._say(outcome | {"cpu_s": time.process_time(), "grown_kib": grown_kib})
        finally:
            os._exit(0)

    def _outcome_of(self, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Run the user's code, and say how it ended and which libraries it imported."""
        known = set(sys.modules)
        try:
            try:
                outcome = work()
            except CannotReplay:
                raise
            except BaseException as error:
                outcome = {"error": self._entry.describe(error)}
            if self._guard == "namespace" and namespaces.has_refused_traffic():
                return {"unfit": self._hooks.describe_unseen_attempt(), "error": outcome.get("error")}
            imported = [name for name in list(sys.modules) if name not in known]
            return outcome | {"libraries": self._entry.libraries_among(imported)}
        except CannotReplay as error:
            return {"unfit": str(error)}

    def _reap(self) -> None:
        for replay in list(self._replays):
            has_ended, status = os.waitpid(replay, os.WNOHANG)
            if has_ended:
                with self._replays.pop(replay) as self._channel:
                    self._say({"error": f"its process ended with status {os.waitstatus_to_exitcode(status)}"})

    def _next_channel(self) -> socket.socket:
        if descriptors := socket.recv_fds(self._control, 1, 1)[1]:
            channel = socket.socket(fileno=descriptors[0])
            channel.set_inheritable(False)
            return channel
        for replay in self._replays:  # The worker has gone.
            with suppress(OSError):
                os.killpg(replay, signal.SIGKILL)
        os._exit(0)

    def _point_clients_at_the_gateway(self) -> None:
        url = "http://{}:{}/{}".format(*self._address, self._launch.secret)
        os.environ.update(dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{url}/model_url/v1"))
        os.environ.update({"ANTHROPIC_BASE_URL": f"{url}/model_url", stubs.TOOL_URL_VARIABLE: f"{url}/tool_url"})

    def _hand_over_listeners(self) -> None:
        """A socket stays in the network that it was made in, so through these the worker serves this one."""
        inner = namespaces.inner_addresses(self._launch.allowed) if self._guard == "namespace" else []
        passed_on = [socket.create_server(address) for address in inner]
        descriptors = [listener.fileno() for listener in (self._gateway, *passed_on)]
        socket.send_fds(self._channel, [os.getpid().to_bytes(4)], descriptors)
        for listener in passed_on:
            listener.close()

    def _say(self, message: dict[str, Any]) -> None:
        with suppress(OSError):  # The worker has heard enough.
            self._channel.sendall(codec.encode(message) + b"\n")


def _import_all(names: list[str]) -> None:
    for name in names:
        with suppress(Exception):  # Some can be imported only after the agent has prepared for them.
            import_module(name)


def _open_files() -> int:
    return len(list(Path("/dev/fd").iterdir()))


def _threads() -> int:
    return len(list(Path("/proc/self/task").iterdir())) if sys.platform == "linux" else threading.active_count()


if __name__ == "__main__":
    Child(codec.decode(sys.stdin.buffer.read(), Launch), socket.socket(fileno=int(sys.argv[1]))).serve()
