"""Hooks for the OpenAI Agents SDK. A handoff, or a call to an agent as a tool, is a step among the tool calls."""

import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

from tracepin.sdk import stubs
from tracepin.sdk.frameworks import openai_agents_sessions, steps
from tracepin.sdk.warning import warn


def install() -> None:
    if not hasattr(sys.modules["agents.run"], "AgentRunner"):  # An app may have its own package of that name.
        return
    try:
        resolution: Any = import_module("agents.run_internal.turn_resolution")
        resolution.process_model_response = _taking_steps(resolution.process_model_response)
        openai_agents_sessions.install()
    except (ImportError, AttributeError):
        # Nothing is declared then, so a replay refuses the handoffs, and runs an agent that has none.
        warn("handoffs and sessions are not recorded", "this version of openai-agents could not be hooked; upgrade it")
        return
    _declare_steps_of(import_module("agents.agent").Agent)
    if stubs.is_replay():  # The environment switches tracing off, and the app's own setting would outrank that.
        import_module("agents.tracing.provider").DefaultTraceProvider.set_disabled = lambda *_, **__: None


def _declare_steps_of(agent_class: Any) -> None:
    """Declare an agent's steps when it is made, for the check before a run, and again before each model call."""
    check_fields, get_all_tools = agent_class.__post_init__, agent_class.get_all_tools

    @wraps(check_fields)
    def on_making(agent: Any) -> None:
        check_fields(agent)
        _declare(agent, agent.tools)

    @wraps(get_all_tools)
    async def on_model_call(agent: Any, *args: Any, **kwargs: Any) -> Any:
        tools = await get_all_tools(agent, *args, **kwargs)
        _declare(agent, tools)
        steps.expect()
        return tools

    agent_class.__post_init__, agent_class.get_all_tools = on_making, on_model_call


def _declare(agent: Any, tools: list[Any]) -> None:
    default_name = import_module("agents.handoffs").Handoff.default_tool_name
    handoffs = [each.tool_name for each in agent.handoffs if hasattr(each, "tool_name")]
    handoffs += [default_name(each) for each in agent.handoffs if hasattr(each, "handoffs")]
    agents = [tool.name for tool in tools if _is_agent(tool)]
    steps.declare([*handoffs, *agents], (getattr(tool, "name", "") for tool in tools if not _is_agent(tool)))


def _is_agent(tool: Any) -> bool:
    return bool(getattr(tool, "_is_agent_tool", False))


def _taking_steps(process: Callable[..., Any]) -> Callable[..., Any]:
    """Take the steps that a model's reply asks for. Their callbacks and agents then run as the app's own code."""

    @wraps(process)
    def process_and_take(*args: Any, **kwargs: Any) -> Any:
        processed = process(*args, **kwargs)
        try:
            for run in processed.functions:
                if _is_agent(run.function_tool):
                    steps.take(run.function_tool.name, run.tool_call.arguments)
            for run in processed.handoffs:
                steps.take(run.handoff.tool_name, run.tool_call.arguments, {"assistant": run.handoff.agent_name})
        except AttributeError:
            if stubs.is_replay():
                raise
            warn("a handoff was not recorded", "this version of openai-agents could not be hooked")
        return processed

    return process_and_take
