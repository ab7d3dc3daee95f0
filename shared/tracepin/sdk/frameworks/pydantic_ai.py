"""Hooks for Pydantic AI, whose models give structured output by calling a tool such as `final_result`."""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

from tracepin.sdk.frameworks import steps
from tracepin.sdk.warning import warn


def install() -> None:
    try:
        manager = import_module("pydantic_ai.tool_manager").ToolManager
        toolset = import_module("pydantic_ai._output").OutputToolset
        manager.validate_output_tool_call = _taking_step(manager.validate_output_tool_call)
        manager.for_run_step = _declaring_offered(manager.for_run_step)
        toolset.__init__ = _declaring_made(toolset.__init__)
    except (ImportError, AttributeError):
        # Nothing is declared then, so a replay refuses the output tools, and runs an agent that has none.
        warn("output tools are not recorded", "this version of pydantic-ai could not be hooked; upgrade it")


def _declaring_made(make: Callable[..., None]) -> Callable[..., None]:
    """Declare an agent's output tools when it is made, for the check before a run."""

    @wraps(make)
    def make_and_declare(toolset: Any, *args: Any, **kwargs: Any) -> None:
        make(toolset, *args, **kwargs)
        steps.declare(getattr(toolset, "processors", ()))

    return make_and_declare


def _declaring_offered(prepare: Callable[..., Any]) -> Callable[..., Any]:
    """Declare the output tools before each model call, since the agent may have been made before this hook."""

    @wraps(prepare)
    async def prepare_and_declare(*args: Any, **kwargs: Any) -> Any:
        manager = await prepare(*args, **kwargs)
        outputs = _output_tools(manager)
        steps.declare(outputs, (name for name in manager.tools or () if name not in outputs))
        steps.expect()
        return manager

    return prepare_and_declare


def _taking_step(validate: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(validate)
    async def take_and_validate(manager: Any, call: Any, *args: Any, **kwargs: Any) -> Any:
        taken = vars(manager).setdefault("_tracepin_taken", set())  # A streamed call is validated many times.
        if not kwargs.get("allow_partial") and call.tool_call_id not in taken:
            taken.add(call.tool_call_id)
            if steps.is_from_model_calls():  # Such a recording ends on this call.
                steps.take(call.tool_name, call.args)
            elif len(_output_tools(manager)) > 1:  # The answer has the output's fields, but not which type it is.
                steps.take(call.tool_name, {})
        return await validate(manager, call, *args, **kwargs)

    return take_and_validate


def _output_tools(manager: Any) -> list[str]:
    return [name for name, tool in (manager.tools or {}).items() if tool.tool_def.kind == "output"]
