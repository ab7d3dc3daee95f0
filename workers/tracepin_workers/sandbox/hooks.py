"""The guard that Python's audit hooks enforce. Beside namespaces, it serves to say what was tried, and where."""

import _posixsubprocess
import asyncio
import gc
import ipaddress
import os
import platform
import re
import socket
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from types import FrameType
from typing import Any, NoReturn

from tracepin.sdk import frameworks
from tracepin_workers.sandbox.launch import Address, Guard, Launch

WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
HARMLESS_FILES = re.compile(r"/dev/(null|zero|tty|std(out|err)|fd/\d+|pts/\d+)|/proc/\d+/fd/.*")
# For each event that changes files, these are the places of its arguments that name them.
CHANGED_PATHS = {
    **dict.fromkeys(
        ("os.remove", "os.rmdir", "os.truncate", "os.chmod", "os.chown", "os.utime", "shutil.rmtree"), (0,)
    ),
    "os.rename": (0, 1),
    "os.link": (0, 1),
    "os.symlink": (1,),
}
SUBPROCESS_EVENTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn")
# These run a program to learn about the machine, and do without it when they cannot.
INQUIRING_MODULES = ("platform", "ctypes.util", "uuid")
# These connect in native code, which raises no event.
NATIVE_DRIVERS = {
    "psycopg": ("connect", "Connection.connect", "AsyncConnection.connect"),
    "psycopg2": ("connect",),
    "MySQLdb": ("connect",),
    "pyodbc": ("connect",),
}
DEFAULT_PORTS = {"psycopg": 5432, "psycopg2": 5432, "MySQLdb": 3306, "pyodbc": 1433}
PORT_IN_SETTINGS = re.compile(r"(?:\bport\W{1,4}|\w[:,])(\d{2,5})(?![\w@.])", re.IGNORECASE)
ADDRESS_IN_COMMAND = re.compile(r"://(?:[^\s/@]*@)?([\w.-]+(?::\d+)?)")
DECORATE = "put that code in a function under @tracepin.tool"


class AuditGuard:
    def __init__(self, launch: Launch, guard: Guard, gateway: Address, report: Callable[[str], None]) -> None:
        """`report` is told of each blocked attempt, since the agent may well catch the error and go on."""
        self._guard, self._report, self._copy = guard, report, launch.copy
        self._addresses = [gateway, *launch.allowed.addresses]
        self._resolved = set(self._addresses)
        self._writable = [Path(launch.scratch).parent, *map(Path, launch.allowed.paths)]
        self._latest_subprocess: str | None = None
        self._checks: dict[str, Callable[..., None]] = {
            "open": self._open,
            "os.mkdir": self._make_folder,
            "sqlite3.connect": self._open_database,
            **dict.fromkeys(("socket.connect", "socket.sendto", "socket.sendmsg"), self._connect),
            **dict.fromkeys(("socket.getaddrinfo", "socket.gethostbyname"), self._look_up),
            **dict.fromkeys(SUBPROCESS_EVENTS, self._start_subprocess),
        }

    def install(self) -> None:
        tempfile.gettempdir()  # Both of these try things on their first use, and then remember the answer.
        platform.platform()
        sys.addaudithook(self._audit)
        if self._guard == "hooks":  # multiprocessing starts its processes with this, which raises no event.
            _posixsubprocess.fork_exec = lambda command, *_: self._start_subprocess(command[0])  # type: ignore[assignment]
            for module in NATIVE_DRIVERS:
                frameworks.after_import[module] = partial(self._guard_driver, module)

    def _guard_driver(self, module: str) -> None:
        for name in NATIVE_DRIVERS[module]:
            owner_name, _, attribute = name.rpartition(".")
            owner = resolve_name(f"{module}:{owner_name}")
            connect = getattr(owner, attribute)
            setattr(owner, attribute, staticmethod(partial(self._connect_natively, module, connect)))

    def _connect_natively(self, module: str, connect: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Let a driver connect only if its settings name an allowed host with its port, or an allowed path."""
        settings = repr([args, kwargs]).replace("localhost", "127.0.0.1")
        ports = {int(port) for port in PORT_IN_SETTINGS.findall(settings)} or {DEFAULT_PORTS[module]}
        is_allowed = any(host in settings and {port} == ports for host, port in self._addresses[1:])
        if not (is_allowed or any(str(path) in settings for path in self._writable[1:])):
            self._block(f"a connection by {module}", "its HOST:PORT")
        return connect(*args, **kwargs)

    def describe_unseen_attempt(self) -> str:
        """Say as much as is known of a connection that the kernel refused and Python never saw."""
        who = self._latest_subprocess or "native code, such as a database driver"
        return f"a replay blocked a connection by {who}; {DECORATE}, or list its HOST:PORT under replay.allow"

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if check := self._checks.get(event):
            check(*arguments)
        elif places := CHANGED_PATHS.get(event):
            for place in places:
                self._write(arguments[place], follows_link=event not in ("os.remove", "os.rename", "os.symlink"))

    def _open(self, path: Any, _: object, flags: int) -> None:
        if flags & WRITE_FLAGS:
            self._write(path)

    def _make_folder(self, path: Any, *_: object) -> None:
        if not os.path.lexists(path):  # Otherwise it fails by itself, as `exist_ok` expects.
            self._write(path)

    def _open_database(self, database: Any) -> None:
        path, _, options = os.fsdecode(database).removeprefix("file:").partition("?")
        if path not in ("", ":memory:") and not re.search(r"mode=(ro|memory)", options):
            self._write(path)

    def _write(self, named: Any, follows_link: bool = True) -> None:
        if isinstance(named, int):  # A descriptor was checked when it was opened.
            return
        path = Path(os.fsdecode(named)).absolute()
        if HARMLESS_FILES.fullmatch(str(path)) or (self._guard == "namespace" and path.is_relative_to("/dev/shm")):
            return
        path = path.resolve() if follows_link else path.parent.resolve() / path.name
        if not any(map(path.is_relative_to, self._writable)):
            self._block(f"a write to {path}", str(path if path.exists() else path.parent))

    def _look_up(self, named: Any, port: Any = None, *_: object) -> None:
        host = os.fsdecode(named or "localhost").lower()
        with suppress(ValueError):
            ipaddress.ip_address(host)
            return  # No name server is asked, and the connection itself is checked.
        if host not in ("localhost", socket.gethostname().lower(), *(host for host, _ in self._addresses)):
            self._block(f"a connection to {host}:{port or 'PORT'}", f"{host}:{port or 'PORT'}")

    def _connect(self, _: socket.socket, address: Any) -> None:
        if address is None:  # It is sending on a socket that is connected already.
            return
        if not isinstance(address, tuple):
            path = os.fsdecode(address)
            if path.startswith("\0") or not any(map(Path(path).resolve().is_relative_to, self._writable)):
                self._block(f"a connection to {path}", path)
            return
        host, port = address[:2]
        if (host, port) not in self._resolved:
            for allowed in (each for each in self._addresses if each[1] == port):
                self._resolved.update((str(found[4][0]), port) for found in socket.getaddrinfo(*allowed))
        if (host, port) not in self._resolved:
            name = f"{'localhost' if host == '::1' else host}:{port}"
            self._block(f"a connection to {name}", name)

    def _start_subprocess(self, *arguments: Any) -> None:
        words = next((each for each in arguments if isinstance(each, list | tuple)), None) or arguments[:1]
        command = " ".join(os.fsdecode(word) for word in words if not isinstance(word, int))
        program = Path(command.removeprefix("/bin/sh -c ").split(" ")[0]).name
        if any(frame.f_globals.get("__name__") in INQUIRING_MODULES for frame, _ in traceback.walk_stack(None)):
            if self._guard == "hooks":
                raise PermissionError("a replay starts no subprocess here")
        elif self._guard == "hooks":
            why = "this machine has no Linux namespaces to sandbox one"
            self._refuse(f"a replay blocked the subprocess {program}{self._where()}, since {why}; {DECORATE}")
        else:
            address = ADDRESS_IN_COMMAND.search(command)
            self._latest_subprocess = f"the subprocess {program}{f' to {address[1]}' if address else ''}{self._where()}"

    def _block(self, what: str, name: str) -> NoReturn:
        self._refuse(f"a replay blocked {what}{self._where()}; {DECORATE}, or list {name} under replay.allow")

    def _refuse(self, message: str) -> NoReturn:
        self._report(message)
        raise PermissionError(message)

    def _where(self) -> str:
        """Name the innermost line of the user's code that led here."""
        for stack in _stacks():
            if frame := next((each for each in stack if each.f_code.co_filename.startswith(self._copy)), None):
                file = Path(frame.f_code.co_filename).relative_to(self._copy)
                return f" at {file}:{frame.f_lineno}, in {frame.f_code.co_name}"
        return ""


def _stacks() -> Iterator[list[FrameType]]:
    """Give this stack and then those that may wait on it, since clients connect from tasks and threads of their own."""
    yield [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    tasks = [list(_awaited(each.get_coro()))[::-1] for each in gc.get_objects() if type(each) is asyncio.Task]
    yield from sorted(tasks, key=len, reverse=True)
    for top in sys._current_frames().values():
        yield [frame for frame, _ in traceback.walk_stack(top)]


def _awaited(coroutine: Any) -> Iterator[FrameType]:
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame
        coroutine = coroutine.cr_await
