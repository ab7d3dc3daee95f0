"""Imports the user's function from the scratch copy, and calls it with a case's input."""

import asyncio
import inspect
import sys
import threading
import time
import traceback
from collections.abc import Callable, Coroutine, Iterable, Iterator
from datetime import datetime
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from tracepin.sdk import frameworks, stubs
from tracepin.sdk.frameworks import mcp_servers
from tracepin.sdk.plain import annotation, answer_text, as_annotated
from tracepin_workers.sandbox.launch import Launch

CONVERSATION_IDS = ("session_id", "thread_id", "conversation_id", "chat_id")
MAX_ERROR_LENGTH = 400
POLL_S, GRACE_S, GRACE_FOR_RECORDED_CALL_S = 0.01, 0.2, 3


class CannotReplay(Exception):
    """The agent is set up so that no replay of it can be trusted. The message names the cause and the remedy."""


class EntryPoint:
    def __init__(self, launch: Launch) -> None:
        self._name, self._copy, self._folder = launch.function, Path(launch.copy), Path.cwd()
        self._sources = [Path(each) for each in launch.sources]
        self._function: Callable[..., Any] | None = None
        frameworks.install()
        # PYTHONPATH and editable installs point at the real folders.
        sys.path[:] = [str(self._folder), str(self._folder / "src"), *map(self._redirected, sys.path)]

    def load(self) -> None:
        """Import the agent ahead of its replays, unless that takes an MCP server's answers, which only a case holds."""
        try:
            self._imported()
        except BaseException:
            if not mcp_servers.was_asked_on_import:
                raise

    def answer(self, case: dict[str, Any]) -> str:
        stubs.case.update(case)
        try:
            function = self._imported()
            arguments = self._arguments(function, case)
            stubs.case["takes_history"] = "history" in arguments.arguments  # Then no framework need restore it.
            result = function(*arguments.args, **arguments.kwargs)
            result = asyncio.run(_with_its_tasks(result)) if inspect.iscoroutine(result) else result
            for _ in _while_unfinished(lambda: threading.active_count() > 1):
                time.sleep(POLL_S)
            return answer_text(result)
        finally:
            if stubs.refusal:
                raise CannotReplay(stubs.refusal)

    def libraries_among(self, names: Iterable[str]) -> list[str]:
        """Pick the modules that are not the user's own. Refuse a baseline that has imported from the working tree."""
        libraries = []
        for name in names:
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if not isinstance(file, str) or file.startswith(str(self._copy)) or name == "__main__":
                continue
            source = None if name.startswith("tracepin") else self._source_of(Path(file))
            if source is None:
                libraries.append(name)
            elif source != self._sources[0]:
                raise CannotReplay(
                    f"the baseline imports {name} from the working tree, so both arms would run the change; "
                    "make it importable from the working directory or PYTHONPATH"
                )
        return libraries

    def describe(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):  # An MCP client wraps whatever is raised inside its block.
            error = error.exceptions[0]
        frames = traceback.extract_tb(error.__traceback__)
        users = [frame for frame in frames if Path(frame.filename).is_relative_to(self._copy)]
        where = f" at {Path(users[-1].filename).name}:{users[-1].lineno}" if users else ""
        return f"{type(error).__name__}{where}: {error}"[:MAX_ERROR_LENGTH]

    def _imported(self) -> Callable[..., Any]:
        if self._function is None:
            module = import_module(self._name.partition(":")[0])
            # An installed copy of the package would make both arms the same code, and every change would pass.
            if not Path(module.__file__ or "").is_relative_to(self._folder):
                raise ImportError(f"{self._name} is not in the working directory, or its src folder")
            self._function = resolve_name(self._name)
        return self._function

    def _source_of(self, path: Path) -> Path | None:
        if path.is_relative_to(sys.prefix) or path.is_relative_to(sys.base_prefix) or "site-packages" in path.parts:
            return None
        return next(filter(path.resolve().is_relative_to, self._sources), None)

    def _redirected(self, entry: str) -> str:
        source = self._source_of(Path(entry))
        return str(self._copy / Path(entry).resolve().relative_to(source)) if source else entry

    def _arguments(self, function: Callable[..., Any], case: dict[str, Any]) -> inspect.BoundArguments:
        """Fill the first parameter with the input, and each other with what the case holds under its name."""
        signature, recorded = inspect.signature(function), case.get("arguments") or {}
        offered = {name: case.get(name) for name in ("history", "context", "time")}
        offered["time"] = offered["time"] and datetime.fromisoformat(offered["time"])
        metadata = offered["context"] if isinstance(offered["context"], dict) else {}
        bound = signature.bind_partial()
        value: Any
        if "self" in signature.parameters:
            raise CannotReplay(f"{self._name} is a method of a class; name it on an instance, such as app:bot.answer")
        for place, (name, parameter) in enumerate(signature.parameters.items()):
            is_required = parameter.default is parameter.empty
            if parameter.kind is parameter.VAR_KEYWORD:
                value = {key: value for key, value in recorded.items() if key not in signature.parameters}
            elif parameter.kind is parameter.VAR_POSITIONAL:
                value = recorded.get(name, [] if place else [case["input"]])
            elif name in recorded:
                value = recorded[name]
            elif place == 0:
                value = case["input"]
            elif name in offered and (is_required or offered[name] is not None):
                value = offered[name]
            elif not is_required:
                continue
            elif name in metadata or name in CONVERSATION_IDS:
                value = metadata.get(name, metadata.get("session_id", "replay"))
            else:
                raise CannotReplay(
                    f"{self._name} needs `{name}`, which the case does not hold; record again under @tracepin.agent, "
                    "give it a default, or name a function that supplies it"
                )
            is_spread = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            bound.arguments[name] = value if is_spread else as_annotated(value, annotation(function, name))
        bound.apply_defaults()
        return bound


async def _with_its_tasks(answering: Coroutine[Any, Any, Any]) -> Any:
    result = await answering
    for _ in _while_unfinished(lambda: len(asyncio.all_tasks()) > 1):
        await asyncio.sleep(POLL_S)
    return result


def _while_unfinished(has_work: Callable[[], bool]) -> Iterator[None]:
    """Give work that the agent left in the background time to call its tools. Some such work never ends."""
    began = time.monotonic()
    while has_work():
        owes_calls = len(stubs.asked) < stubs.case.get("recorded_calls", 0)
        if time.monotonic() - began > (GRACE_FOR_RECORDED_CALL_S if owes_calls else GRACE_S):
            return
        yield
