"""Puts the responder's results in the target protocol's words, and keeps the sequence of an agent's tool calls."""

from collections.abc import Collection
from typing import Any

from tracepin.checks.tool_diff import CallComparer
from tracepin.model.case import Case, ToolSequence
from tracepin.model.chat import ToolCall, text_of
from tracepin.model.run import Unrecorded
from tracepin_workers.agents.own_values import OwnValues
from tracepin_workers.replay.tool_responder import NO_RESULT, ToolResponder

STOP, LIVE = {"stop": True}, {"live": True}


class AgentTools:
    def __init__(
        self,
        case: Case,
        comparer: CallComparer,
        live: Collection[str],
        unrecorded: Unrecorded,
        own_values: OwnValues | None = None,
        baseline_defaults: dict[str, dict[str, Any]] | None = None,
    ) -> None:
        self.responder = ToolResponder(case, comparer, unrecorded, for_agent=True)
        self._is_written, self._live = case.written is not None, live
        self._own_values = own_values or OwnValues()
        self._baseline_defaults = baseline_defaults or {}
        self.sequence: ToolSequence = []
        self.uncompared: set[str] = set()  # the paths of arguments that vary by themselves
        self.mismatch: tuple[ToolCall, ToolCall] | None = None  # the latest call, if it differs from its recorded one

    def block(self, call: ToolCall) -> None:
        self.sequence.append([call])
        self.responder.stopped = True

    def note(self, call: ToolCall) -> None:
        """Keep a framework's step, such as a handoff. It needs no result, so the replay goes on even if it differs."""
        self.sequence.append([call])
        self.responder.note(call)

    def answer(self, call: ToolCall, defaults: dict[str, Any]) -> dict[str, Any]:
        responder = self.responder
        if responder.stopped:
            return STOP
        call = self._aligned(call, defaults)
        self.sequence.append([call])
        if call.name in self._live and not self._is_written and not responder.is_recorded(call):
            return LIVE
        [result] = responder.respond([call])
        message = result.message if result else NO_RESULT
        if message is None:  # The recording ends at this call.
            responder.stopped = all(each.result is not None for each in responder.unmade)
        if responder.stopped:
            return STOP
        if message is None or message is NO_RESULT:
            return LIVE if self._is_written and call.name in self._live else {"error": NO_RESULT["content"]}
        if "raised" in message:
            return {"error": message["content"], "type": message["raised"]}
        return {"result": message["value"]} if "value" in message else {"text": text_of(message)}

    def _aligned(self, call: ToolCall, defaults: dict[str, Any]) -> ToolCall:
        """Write a call as its recorded call does, wherever they differ only by a default or the code's own values."""
        self.mismatch = None
        if self._is_written:
            return ToolCall(call.name, defaults | call.arguments)
        # A default that the change has altered is an argument like any other.
        written, call = call.arguments, ToolCall(call.name, defaults | call.arguments)
        old_defaults = self._baseline_defaults.get(call.name, {})
        defaults = {name: old_defaults.get(name, value) for name, value in defaults.items()}
        unmade_first = sorted(self.responder.recorded, key=lambda each: each.is_made)
        attempts = [
            (each.call, *self._own_values.as_recorded(_spelt_like(each.call, call, defaults), each.call))
            for each in unmade_first
            if each.call.name == call.name
        ]
        if not attempts:
            return _spelt_like(ToolCall(call.name, written), call, defaults)
        match = next((attempt for attempt in attempts if self.responder.is_recorded(attempt[1])), None)
        recorded, aligned, uncompared = match or attempts[0]
        self.uncompared.update(uncompared)
        self.mismatch = None if match else (aligned, recorded)
        return aligned


def _spelt_like(recorded: ToolCall, call: ToolCall, defaults: dict[str, Any]) -> ToolCall:
    """Spell out a call's defaults as the recorded call does, since a framework may add them or leave them out."""
    if not isinstance(recorded.arguments, dict):
        return call
    whole = defaults | call.arguments
    if "self" not in recorded.arguments:  # A model's own call never holds the instance.
        whole.pop("self", None)
    needed = (
        name for name in whole if name in recorded.arguments or name not in defaults or whole[name] != defaults[name]
    )
    return ToolCall(call.name, {name: whole[name] for name in needed})
