"""Fits recorded results, which are plain JSON, to what LangChain expects of a tool in a replay."""

import functools
import sys
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langchain_core.tools import base
from langchain_core.tools.structured import StructuredTool

from tracepin.sdk import stubs

RETRIEVER_TOOLS = "langchain_core.tools.retriever"
COMMAND_FIELDS = {"graph", "update", "resume", "goto"}


def install() -> None:
    if not stubs.is_replay():
        return
    tool: Any = StructuredTool
    create, run, run_async, format_output = tool.__init__, tool._run, tool._arun, base._format_output

    @functools.wraps(create)
    def declaring(self: StructuredTool, **fields: Any) -> None:
        create(self, **fields)
        if type(self) is StructuredTool and _touches_nothing(self):
            stubs.declare([self.name])

    @functools.wraps(run)
    def paired(self: StructuredTool, /, *args: Any, **kwargs: Any) -> Any:
        return _as_pair(self, run(self, *args, **kwargs))

    @functools.wraps(run_async)
    async def paired_async(self: StructuredTool, /, *args: Any, **kwargs: Any) -> Any:
        return _as_pair(self, await run_async(self, *args, **kwargs))

    def addressed(content: Any, artifact: Any, tool_call_id: str | None, name: str, status: str) -> Any:
        return format_output(_addressed_to(tool_call_id, content), artifact, tool_call_id, name, status)

    tool.__init__, tool._run, tool._arun, base._format_output = declaring, paired, paired_async, addressed


def _touches_nothing(tool: StructuredTool) -> bool:
    """Say whether a tool is `create_retriever_tool`'s, or the one with no function that takes an agent's output."""
    functions = (tool.func, tool.coroutine)
    return all(each is None or getattr(each, "__module__", "") == RETRIEVER_TOOLS for each in functions)


def _as_pair(tool: StructuredTool, result: Any) -> Any:
    return tuple(result) if tool.response_format == "content_and_artifact" and isinstance(result, list) else result


def _addressed_to(call_id: str | None, result: Any) -> Any:
    """Make a recorded `ToolMessage`, alone or in a `Command`, answer this call in place of the recorded one."""
    if call_id is None:
        return result
    if isinstance(result, dict) and result.get("type") == "tool" and "tool_call_id" in result:
        result = ToolMessage(**result)
    if isinstance(result, ToolMessage):
        result.tool_call_id = call_id
    elif types := sys.modules.get("langgraph.types"):
        if isinstance(result, dict) and result.keys() == COMMAND_FIELDS:
            result = types.Command(**result)
        if isinstance(result, types.Command) and isinstance(result.update, dict):
            messages = result.update.get("messages")
            if isinstance(messages, list) and messages:
                messages[:] = convert_to_messages(messages)
                _addressed_to(call_id, messages[-1])
    return result
