"""Users' own Python functions as assertions."""

import asyncio
import inspect
import runpy
import sys
import traceback
from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

from tracepin.checks.assertions import Answer, Uncheckable
from tracepin_workers.providers.faults import Misconfigured


def load_function(location: str) -> Callable[[Answer], Any]:
    """Only from below the working directory, since a suite file may come from anyone."""
    file, _, name = location.rpartition(":")
    path = Path(file).resolve()
    if not (path.is_relative_to(Path.cwd().resolve()) and path.suffix == ".py" and path.is_file()):
        raise Misconfigured(f"python: {file} is not below the folder where the replays run; move it there")
    try:
        function = _names_in(path, path.stat().st_mtime_ns).get(name)
    except (Exception, SystemExit) as error:
        raise Misconfigured(f"python: {file} cannot be loaded ({error!r}); correct it") from None
    if not callable(function):
        raise Misconfigured(f"python: {file} has no function {name}; check the name")
    return function  # type: ignore[no-any-return]


@lru_cache(maxsize=64)
def _names_in(path: Path, _changed_at_ns: int) -> dict[str, Any]:
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for the modules beside it
    return runpy.run_path(str(path), run_name=path.stem)


async def function_fault(location: str, answer: Answer) -> str | None:
    """In a thread, where its time is not taken for a provider's."""
    return await asyncio.to_thread(_call, load_function(location), deepcopy(answer))


def _call(function: Callable[[Answer], Any], answer: Answer) -> str | None:
    try:
        result = function(answer)
        result = asyncio.run(result) if inspect.iscoroutine(result) else result
    except AssertionError as error:
        return str(error) or f"a failed `{traceback.extract_tb(error.__traceback__)[-1].line}`"
    except (Exception, SystemExit) as error:
        raise Uncheckable(f"the function raised {error!r}") from None
    if result is not None and not isinstance(result, bool):
        raise Uncheckable(f"the function returned a {type(result).__name__}; return True or False, or use assert")
    return "it returned False" if result is False else None
