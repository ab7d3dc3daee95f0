"""Steps that a model takes by calling a framework's own tool, such as a handoff. They are compared, and not stubbed."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from tracepin import codec
from tracepin.model.trace import FROM_MODEL_CALLS, HOLDS_STEPS
from tracepin.sdk import stubs
from tracepin.sdk.agents import current_run, tool_call
from tracepin.sdk.plain import Arguments
from tracepin.sdk.stubs import refuse

_step_names: set[str] = set()
_tool_names: set[str] = set()


def declare(steps: Iterable[str], tools: Iterable[str] = ()) -> None:
    """Let a model take these steps. `tools` are those that are offered beside them, and run the app's own code."""
    new = set(steps) - stubs.registered
    _step_names.update(new)
    stubs.declare(new)
    if stubs.is_replay():
        _tool_names.update(tools)
        # Calls are let through by name, so the step would open the way for the tool.
        if shared := _step_names & _tool_names:
            refuse(
                f"{min(shared)} names both a tool and a handoff, agent or output, so a replay could run the tool; "
                "rename one of them"
            )


def expect() -> None:
    """Mark the run that is being recorded as one that would hold its steps, even if it takes none."""
    if run := current_run.get():
        run.state[HOLDS_STEPS] = True


def is_from_model_calls() -> bool:
    """Say whether the case in replay has the model's own calls as its reference, and not those of the agent's code."""
    return FROM_MODEL_CALLS in _replayed_state()


def take(name: str, arguments: str | dict[str, Any] | None, result: Any = None) -> None:
    """Record a step, or in a replay report it. A recording from before steps were kept is compared without them."""
    if name not in _step_names:  # A decorated function has this name, and reports the call itself.
        return
    given = arguments if isinstance(arguments, dict) else {}
    if isinstance(arguments, str):
        with suppress(ValueError, TypeError):  # The framework tells the model what is wrong with them.
            given = dict(codec.decode(arguments))
    if not stubs.is_replay():
        with tool_call(name, take, lambda: Arguments(given, {}, {})) as call:
            call.result = result
    elif HOLDS_STEPS in _replayed_state() or is_from_model_calls():
        stubs.post({"name": name, "arguments": given, "is_step": True})


def _replayed_state() -> dict[str, Any]:
    return stubs.case.get("state") or {}
