"""Hooks into agent frameworks, for what a decorator cannot mark. Each module here has an `install` function."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from tracepin.sdk import stubs
from tracepin.sdk.warning import warn

# A framework's module, and the one here that is installed once that has been imported.
HOOKS: dict[str, str] = {
    "mcp": "mcp",
    "agents.run": "openai_agents",
    "pydantic_ai": "pydantic_ai",
    "langgraph.pregel": "langgraph",
    "langchain_core.retrievers": "langchain_retrievers",
    "langchain_core.tools.structured": "langchain_tools",
}
after_import: dict[str, Callable[[], None]] = {}  # The guard of a replay adds hooks of its own here.


def install() -> None:
    """Hook each framework that the app has imported, and any other as soon as the app imports it."""
    if _Watcher not in sys.meta_path:
        sys.meta_path.insert(0, _Watcher)
        for framework in HOOKS.keys() & sys.modules.keys():
            _hook(framework)


def _hook(framework: str) -> None:
    try:
        import_module(f"{__name__}.{HOOKS[framework]}").install()
    except Exception as error:
        if stubs.is_replay():
            raise
        warn(f"{framework} is not recorded", f"this version could not be hooked ({type(error).__name__})")


class _Watcher:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in HOOKS or name in after_import else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_hook(module: ModuleType) -> None:
                execute(module)
                after_import.get(name, partial(_hook, name))()

            spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec
