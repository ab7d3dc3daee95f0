"""Users' own Python functions as assertions."""

import asyncio
import dis
import inspect
import runpy
import sys
import traceback
from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, cast

from tracepin.model.answer import Answer, Uncheckable
from tracepin_workers.providers.faults import Misconfigured

UsersFunction = Callable[[Answer], Any]


class _Loaded(NamedTuple):
    names: dict[str, Any]
    changed_at_ns: dict[Path, int]  # the file's, and those of the user's modules


_files: dict[Path, _Loaded] = {}
_users_modules: dict[str, Path] = {}


def load_function(location: str) -> UsersFunction:
    """Load a user's function, but only from below the working directory, since a suite file may come from anyone."""
    file, _, name = location.rpartition(":")
    path = Path(file).resolve()
    if not (path.is_relative_to(Path.cwd().resolve()) and path.suffix == ".py" and path.is_file()):
        raise Misconfigured(f"python: {file} is not below the folder where the replays run; move it there")
    try:
        function = _current(path).names.get(name)
    except (Exception, SystemExit) as error:
        raise Misconfigured(f"python: {file} cannot be loaded ({error!r}); correct it") from None
    if not callable(function):
        raise Misconfigured(f"python: {file} has no function {name}; check the name")
    return cast(UsersFunction, function)


def _current(path: Path) -> _Loaded:
    """Load a file, afresh if it or the user's modules beside it have changed, since a worker outlives many edits."""
    if (known := _files.get(path)) and known.changed_at_ns == _changed_at_ns(*known.changed_at_ns):
        return known
    while known and _users_modules:
        sys.modules.pop(_users_modules.popitem()[0], None)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    before, names = set(sys.modules), runpy.run_path(str(path), run_name=path.stem)
    for name in sys.modules.keys() - before:
        source = Path(getattr(sys.modules[name], "__file__", None) or sys.prefix)
        if source.is_relative_to(Path.cwd().resolve()) and not source.is_relative_to(sys.prefix):
            _users_modules[name] = source
    _files[path] = _Loaded(names, _changed_at_ns(path, *_users_modules.values()))
    return _files[path]


def _changed_at_ns(*paths: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in paths if path.exists()}


async def function_fault(location: str, answer: Answer) -> str | None:
    """Run a user's assertion and give its fault, if any. A thread keeps its time out of a provider's latency."""
    return await asyncio.to_thread(_call, load_function(location), deepcopy(answer))


def _call(function: UsersFunction, answer: Answer) -> str | None:
    try:
        result = function(answer)
        result = asyncio.run(result) if inspect.iscoroutine(result) else result
    except BaseException as error:  # pytest's `Failed` is no Exception
        if not isinstance(error, AssertionError) and type(error).__name__ != "Failed":
            raise Uncheckable(f"the function raised {error!r}") from None
        return str(error) or f"a failed `{traceback.extract_tb(error.__traceback__)[-1].line}`"
    if not isinstance(result, bool) and (result is not None or _returns_values(function)):
        raise Uncheckable(f"the function returned a {type(result).__name__}; return True or False, or use assert")
    return "it returned False" if result is False else None


@lru_cache(maxsize=256)
def _returns_values(function: UsersFunction) -> bool:
    """Say whether a function returns values. If so, as with `return re.search(...)`, a result of None is no pass."""
    if not inspect.isroutine(function := inspect.unwrap(function)):
        return True
    for before, step in pairwise(dis.get_instructions(function)):
        returned = step if step.opname == "RETURN_CONST" else before
        is_none = returned.opname in ("LOAD_CONST", "RETURN_CONST") and returned.argval is None
        may_be_jumped_to = step.opname == "RETURN_VALUE" and step.is_jump_target
        if step.opname in ("RETURN_VALUE", "RETURN_CONST") and (may_be_jumped_to or not is_none):
            return True
    return False
