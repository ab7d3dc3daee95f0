"""Declares an MCP server's tools under the other names that frameworks offer them to a model by."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from tracepin.sdk import stubs

_hooked: set[str] = set()


def follow_renaming() -> None:
    """Hook each framework that is loaded. This is called at a handshake, which comes before any tool is renamed."""
    for name, hook in HOOKS.items():
        if name in sys.modules and name not in _hooked:
            _hooked.add(name)
            hook(sys.modules[name])


def _declaring(convert: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function that makes a framework's tool of a server's."""

    @wraps(convert)
    def converted(*args: Any, **kwargs: Any) -> Any:
        tool = convert(*args, **kwargs)
        stubs.declare([tool.name])
        return tool

    return converted


def _openai_agents(module: Any) -> None:
    module.MCPUtil.to_function_tool = classmethod(_declaring(module.MCPUtil.to_function_tool.__func__))


def _langchain(module: Any) -> None:
    module.convert_mcp_tool_to_langchain_tool = _declaring(module.convert_mcp_tool_to_langchain_tool)


def _pydantic_ai(module: Any) -> None:
    _follow_toolset(module.PrefixedToolset, lambda toolset, name: name.removeprefix(f"{toolset.prefix}_"))
    _follow_toolset(module.RenamedToolset, lambda toolset, name: toolset.name_map.get(name, name))


def _follow_toolset(kind: Any, earlier_name: Callable[[Any, str], str]) -> None:
    get_tools = kind.get_tools

    @wraps(get_tools)
    async def get_and_declare(toolset: Any, *args: Any, **kwargs: Any) -> Any:
        tools = await get_tools(toolset, *args, **kwargs)
        stubs.declare(name for name in tools if earlier_name(toolset, name) in stubs.framework_tools)
        return tools

    kind.get_tools = get_and_declare


HOOKS = {
    "agents.mcp.util": _openai_agents,
    "langchain_mcp_adapters.tools": _langchain,
    "pydantic_ai.toolsets": _pydantic_ai,
}
