"""The process in which a Python agent is replayed: one case at a time, as JSON lines on its standard streams."""

import asyncio
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from datetime import datetime
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from tracepin import codec
from tracepin.sdk import stubs
from tracepin.sdk.plain import annotation, as_annotated, plain

OFFERED = ("history", "context", "time")
MAX_ERROR_LENGTH = 400


class _Copy(NamedTuple):
    """A baseline's code, and the working tree that it is a copy of. Nothing may be imported from the latter."""

    root: Path
    original: Path

    def _is_original(self, path: Path) -> bool:
        outside = (self.root, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve())
        return path.is_relative_to(self.original) and not any(map(path.is_relative_to, outside))

    def redirect_imports(self) -> None:
        """Point `sys.path` at the copy, since PYTHONPATH and editable installs point into the working tree."""
        for place, entry in enumerate(sys.path):
            if self._is_original(path := Path(entry).resolve()):
                sys.path[place] = str(self.root / path.relative_to(self.original))

    def stray_module(self, names: Iterable[str]) -> str | None:
        files = ((name, getattr(sys.modules.get(name), "__dict__", {}).get("__file__")) for name in names)
        own = (name for name, file in files if isinstance(file, str) and self._is_original(Path(file).resolve()))
        return next((name for name in own if not name.startswith("tracepin")), None)


def _load(name: str) -> Callable[..., Any]:
    here = Path.cwd()
    sys.path[:0] = [str(here), str(here / "src")]
    # An installed copy of the package would make both arms the same code, and every change would pass.
    if not Path(import_module(name.partition(":")[0]).__file__ or "").resolve().is_relative_to(here):
        raise ImportError(f"{name} is not in {here}, or its src folder")
    function: Callable[..., Any] = resolve_name(name)
    _, *others = inspect.signature(function).parameters.values()
    for each in others:
        if (
            each.default is each.empty
            and each.name not in OFFERED
            and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        ):
            raise TypeError(f"{name} needs {each.name}; beside the input it can take only {', '.join(OFFERED)}")
    return function


def _answer(function: Callable[..., Any], case: dict[str, Any], runner: asyncio.Runner) -> str:
    case["time"] = case.get("time") and datetime.fromisoformat(case["time"])
    first, *others = inspect.signature(function).parameters.values()
    names = [p.name for p in others if p.name in OFFERED and (case.get(p.name) is not None or p.default is p.empty)]
    wanted = {name: as_annotated(case.get(name), annotation(function, name)) for name in names}
    result = function(as_annotated(case["input"], annotation(function, first.name)), **wanted)
    if inspect.iscoroutine(result):
        result = runner.run(result)
    return result if isinstance(result, str) else codec.encode_text(plain(result))


def _described(error: BaseException) -> str:
    own = [
        frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).is_relative_to(Path.cwd())
    ]
    where = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
    return f"{type(error).__name__}{where}: {error}"[:MAX_ERROR_LENGTH]


def main(name: str, *root_and_original: str) -> None:
    cases, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # whatever the agent reads or prints stays out of the conversation
    os.dup2(2, 1)

    copy, checked = _Copy(*map(Path, root_and_original)) if root_and_original else None, set(sys.modules)

    def say(**message: Any) -> None:
        new = sys.modules.keys() - checked
        if copy and (stray := copy.stray_module(new)):
            message = {
                "unfit": f"the baseline imports {stray} from the working tree, so both arms would run the change"
            }
        else:
            checked.update(new)
        replies.write(codec.encode(message) + b"\n")
        replies.flush()

    if copy:
        copy.redirect_imports()
    try:
        function = _load(name)
    except BaseException as error:
        return say(error=_described(error))
    say(tools=sorted(stubs.registered))
    with asyncio.Runner() as runner:  # one loop for all cases, since the agent's clients are bound to it
        for line in cases:
            try:
                say(answer=_answer(function, codec.decode(line), runner))
            except BaseException as error:
                say(error=_described(error))
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
