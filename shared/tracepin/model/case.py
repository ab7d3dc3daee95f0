"""A case: an input, and the reference that a replay is compared with."""

import re
from collections.abc import Callable
from datetime import datetime
from itertools import zip_longest
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tracepin import codec
from tracepin.model.assertions import Assertion, CallPattern
from tracepin.model.chat import (
    INSTRUCTION_ROLES,
    Message,
    Request,
    ToolCall,
    Usage,
    declined_as,
    message_length,
    text_of,
    tool_calls_of,
)
from tracepin.model.handoffs import closing_results, described_handoffs
from tracepin.model.trace import (
    FROM_MODEL_CALLS,
    HOLDS_STEPS,
    VARIABLES_KEY,
    Call,
    ToolRun,
    Trace,
    Turn,
    added_messages,
)

ToolSequence = list[list[ToolCall]]  # the batches of parallel calls, in order

SMOKE_TAG = "smoke"
OUTPUT_TOOL = re.compile(r"final_result(_.+)?")  # Pydantic AI's


class Handoff(Struct):
    """A call that passes the question to another agent, which has its own prompt and tools."""

    tool: str
    request: Request  # the next agent's first


class Step(Struct, omit_defaults=True):
    """One recorded batch of tool calls."""

    message: Message
    results: list[Message]  # in the order of the calls; none if the recording ends here
    next_tool_choice: Any = None
    handoff: Handoff | None = None


class Reference(Struct, omit_defaults=True):
    steps: list[Step]
    answer: str | None  # none when the turn ended on a tool call
    cut_off: bool = False
    usage: Usage | None = None
    latency_ms: float | None = None
    accepted_tools: ToolSequence | None = None  # replaces the steps' calls in the diff; the steps still give results
    declined: str | None = None  # how the recorded reply was refused, filtered or ended by a failure

    @property
    def output_length(self) -> int | None:
        """How many characters the model wrote in the whole turn, if that is known."""
        if self.answer is None or self.accepted_tools is not None:
            return None
        return sum(map(message_length, [*(step.message for step in self.steps), {"content": self.answer}]))

    @property
    def interim_text(self) -> list[str]:
        """What was said beside each step's calls. Accepted calls have none, since the steps are not theirs."""
        return [text_of(step.message) for step in self.steps] if self.accepted_tools is None else []

    def output_calls(self) -> list[ToolCall]:
        """Give the calls that ended the turn with structured output, in place of an answer."""
        last_calls = self.tool_sequence()[-1:] if self.answer is None else ()
        return [call for batch in last_calls for call in batch if OUTPUT_TOOL.fullmatch(call.name)]

    def tool_sequence(self) -> ToolSequence:
        if self.accepted_tools is not None:
            return self.accepted_tools
        return [tool_calls_of(step.message) for step in self.steps]


class AgentCase(Struct, omit_defaults=True):
    """The input for the user's own code. `reference`, if set, holds that code's recorded tool calls and answer."""

    input: Any
    history: Any = None
    context: Any = None
    time: datetime | None = None
    reference: Reference | None = None
    arguments: dict[str, Any] = {}
    state: dict[str, Any] = {}
    framework_tools: list[str] = []


class Stub(Struct):
    call: CallPattern
    result: Any


class Written(Struct, omit_defaults=True):
    """The stubs and variables that a written case has in place of a recording."""

    stubs: list[Stub] = []
    variables: dict[str, str] = {}
    defaults: dict[str, str] = {}  # its file's variables, which an arm may replace
    is_prompted: bool = False  # its first message is a prompt's template, filled in with the variables


class Observed(Struct, omit_defaults=True):
    """What a comparison needs of a recorded turn, beside its reference."""

    served_model: str | None = None
    error: str | None = None
    retried_share: float = 0
    input_length: int = 0
    output_length: int = 0
    reasoning_tokens: int = 0
    has_failed_tool: bool = False
    has_bad_feedback: bool = False
    counterpart: "Case | None" = None  # of an old turn: the new one that it is paired with


class Case(Struct, omit_defaults=True):
    name: str
    request: Request
    reference: Reference
    trace_id: str | None = None
    recorded_at: datetime | None = None
    metadata: dict[str, Any] = {}
    redacted_with: str | None = None  # which secret its pseudonyms were made with
    provider: str | None = None  # set with an accepted model; otherwise the default provider serves the case
    supersedes: str | None = None  # the fingerprint of the configured baseline that an accepted change replaced
    is_accepted: bool = False  # its reference is an accepted replay, and no longer the recording
    agent: AgentCase | None = None
    inner: bool = False  # a step inside an agent run, of which another case stands for the whole
    written: Written | None = None
    assertions: list[Assertion] = []
    tags: list[str] = []
    variables: dict[str, Any] = {}  # what its prompt's template was filled in with
    observed: Observed | None = None  # only in a comparison of recordings

    @property
    def template_variables(self) -> dict[str, Any]:
        """The variables that were recorded with its calls, or else in its metadata."""
        logged = self.metadata.get(VARIABLES_KEY)
        return self.variables or (logged if isinstance(logged, dict) else {})

    @property
    def with_counterpart(self) -> list["Case"]:
        """This case, and then the new turn that a comparison pairs with it, if there is one."""
        return [self, self.observed.counterpart] if self.observed and self.observed.counterpart else [self]

    @property
    def question(self) -> str:
        """The user's latest message."""
        return next((text_of(each) for each in reversed(self.request["messages"]) if each["role"] == "user"), "")

    @property
    def expected_calls(self) -> int:
        """The number of model calls that one replay is expected to make."""
        if self.written:
            return 1 + len(self.written.stubs)
        return len(self.reference.steps) + (self.reference.answer is not None)

    @property
    def framework_tools(self) -> set[str]:
        """The tools that no decorator is expected on. A replay still stops at one that no framework declares."""
        steps = self.reference.steps
        names = described_handoffs(self.request) | {step.handoff.tool for step in steps if step.handoff}
        names.update(call.name for call in self.reference.output_calls())
        return names.union(self.agent.framework_tools if self.agent else ())

    def with_later_requests(self, change: Callable[[Request], Request]) -> "Case":
        """Give the case with a change made to the request that follows each handoff."""
        steps = list(self.reference.steps)
        for place, step in enumerate(steps):
            if step.handoff:
                steps[place] = replace(step, handoff=replace(step.handoff, request=change(step.handoff.request)))
        return replace(self, reference=replace(self.reference, steps=steps))

    def for_agents(self) -> "Case":
        """Give the case as the app's own code sees it, rather than as the model calls that the code made."""
        said = [message for message in self.request["messages"] if message["role"] not in INSTRUCTION_ROLES]
        asked = max((place for place, message in enumerate(said) if message["role"] == "user"), default=0)
        if self.agent and self.agent.reference:
            # The judge must see the earlier turns too when a thread holds them.
            history = self.agent.history or (said[:asked] if self.agent.state.get("langgraph") else None)
            given = {"context": self.agent.context, "history": history} | self.agent.arguments
            lines = [f"{name}: {as_text(value)}" for name, value in given.items() if value]
            text = as_text(self.agent.input)
            messages = [{"role": "user", "content": "\n".join([*lines, f"user: {text}"]) if lines else text}]
            return replace(self, request=self.request | {"messages": messages}, reference=self.agent.reference)
        agent = AgentCase(text_of(said[asked]), said[:asked], self.metadata, self.recorded_at)
        agent.state = {HOLDS_STEPS if self.written else FROM_MODEL_CALLS: True}
        if outputs := self.reference.output_calls():  # With no answer, what the code returns would go unchecked.
            return replace(self, agent=agent, reference=replace(self.reference, answer=as_text(outputs[0].arguments)))
        return replace(self, agent=agent)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else codec.encode_text(value)


def case_name(trace_id: str, turn_number: int) -> str:
    return trace_id if turn_number == 1 else f"{trace_id}#{turn_number}"


def case_from_turn(trace: Trace, turn: Turn) -> Case:
    steps = []
    for call, following in zip_longest(turn.calls, turn.calls[1:]):
        if following and following.handoff:
            steps.append(_handoff_step(call, following))
        elif following:
            message, *results = added_messages(call, following)
            place = {tool_call["id"]: index for index, tool_call in enumerate(message["tool_calls"])}
            results.sort(key=lambda result: place[result["tool_call_id"]])
            steps.append(Step(message, results, following.request.get("tool_choice")))
        elif call.response and call.response.get("tool_calls"):
            steps.append(Step(call.response, []))
    last = turn.responses[-1]
    reference = Reference(
        steps,
        answer=None if last.get("tool_calls") else text_of(last),
        cut_off=turn.calls[-1].finish_reason == "length",
        declined=declined_as(last, turn.calls[-1].finish_reason),
        usage=turn.usage,
        latency_ms=turn.latency_ms,
    )
    name = case_name(trace.id, turn.number)
    secret_id = trace.redacted and trace.redacted.partition("/")[2]
    case = Case(name, turn.calls[0].request, reference, trace.id, trace.started_at, trace.metadata, secret_id)
    case.variables = {name: value for call in reversed(turn.calls) for name, value in call.variables.items()}
    if run := next((call.agent_run for call in turn.calls if call.agent_run), None):
        of_agent = Reference(_steps_of(run.tools), run.answer, cut_off=reference.cut_off, declined=reference.declined)
        case.agent = AgentCase(
            run.input, run.history, run.context, run.time, of_agent, run.arguments, run.state, run.framework_tools
        )
    # An agent can be started only on a user's message, and not in the middle of its work.
    case.inner = run is None and (turn.calls[0].inner or case.request["messages"][-1]["role"] != "user")
    return case


def _handoff_step(call: Call, following: Call) -> Step:
    assert call.response
    made, kept = call.response["tool_calls"], closing_results(following.request)
    # A filter on the handoff may have removed the results, and then no model has seen them.
    results = [kept.get(each["id"]) or {"role": "tool", "tool_call_id": each["id"], "content": ""} for each in made]
    tool = next(each["function"]["name"] for each in made if each["id"] == following.handoff)
    return Step(call.response, results, handoff=Handoff(tool, following.request))


def _steps_of(runs: list[ToolRun]) -> list[Step]:
    """Group tool runs into steps. Calls that overlapped in time make one batch, whose order is free."""
    steps: list[Step] = []
    busy_until_s = -1.0
    for number, run in enumerate(runs):
        if run.started_s >= busy_until_s or not steps:
            steps.append(Step({"role": "assistant", "tool_calls": []}, []))
        busy_until_s = max(busy_until_s, run.ended_s)
        function = {"name": run.name, "arguments": codec.encode_text(run.arguments)}
        steps[-1].message["tool_calls"].append({"id": f"run{number}", "type": "function", "function": function})
        result = {"role": "tool", "tool_call_id": f"run{number}", "content": as_text(run.result)}
        steps[-1].results.append(result | ({"raised": run.raised} if run.raised else {"value": run.result}))
    return steps
