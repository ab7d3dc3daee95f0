"""Find a trace's gaps, and say what to change in an app's instrumentation so that each stops happening."""

from tracepin.model.chat import Message, tool_schemas
from tracepin.model.gaps import GapKind
from tracepin.model.handoffs import mark_handoffs
from tracepin.model.trace import Call, Trace
from tracepin.traces.losses import mark_losses
from tracepin.traces.mending import RECORDER_SOURCE, mend

RECORDER = "wrap the client in tracepin's recorder"
LIMITS = (
    "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT and OTEL_SPAN_EVENT_COUNT_LIMIT, and unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
)
CONTENT = {
    "openinference": "unset the OPENINFERENCE_HIDE_* variables",
    "openllmetry": "set TRACELOOP_TRACE_CONTENT=true",
    "genai": (
        "set OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and "
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY; if messages go out as logs, export the logs too"
    ),
    "langfuse": "leave capture_input and capture_output on, and export whole observations",
    "langsmith": "unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS",
    "vercel": "leave recordInputs and recordOutputs on in experimental_telemetry",
    "adk": "leave ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS on",
    "mlflow": "use MLflow's autologging for the model's SDK, with no span processor that masks inputs",
}
OF_ANY_SOURCE = {
    GapKind.LOST_ATTACHMENT: "send images inline",
    GapKind.PLACEHOLDER: "turn on the logging of messages (LiteLLM: unset turn_off_message_logging; Koog: setVerbose)",
    GapKind.UNREADABLE_PART: "log content as text, or as the parts that the provider was sent",
    GapKind.FLATTENED_HISTORY: "log the messages as a list, each with its role",
    GapKind.UNREAD_CONTENT: "log it among the messages or the tools that the model was sent",
    GapKind.NO_SCHEMA: "log the request's response_format (Vercel's SDK: export the parent span too)",
    GapKind.HIDDEN_LOOP: "trace the model's own client, so that each call has a span",
    GapKind.UNEXPLAINED_TOKENS: "log the whole request, with its system prompt, history and tools",
    GapKind.UNMATCHED_FINISH_REASON: "log the whole response, with its tool calls",
}
OVER_OTLP = ("openinference", "openllmetry", "genai", "vercel", "adk")


def mark_gaps(trace: Trace) -> None:
    """Mend what can be mended, mark handoffs, and add the gaps that the calls show to those of their reader."""
    mend(trace)
    mark_handoffs(trace)
    for call in trace.calls:
        if found := _gaps_of(call):
            call.gaps = list(dict.fromkeys([*call.gaps, *found]))
    if trace.source != RECORDER_SOURCE:
        mark_losses(trace)


def _gaps_of(call: Call) -> list[str]:
    history = call.request["messages"]
    gaps = _unpaired(history) if history else [GapKind.NO_HISTORY.gap()]
    if call.response is None and call.error is None:
        gaps.append(GapKind.NO_RESPONSE.gap())
    if call.response and (made := call.response.get("tool_calls")):
        defined = set(map(_letters, tool_schemas(call.request)))
        names = (tool_call["function"]["name"] for tool_call in made)
        gaps += [GapKind.UNDEFINED_TOOL.gap(name) for name in names if _letters(name) not in defined]
    return gaps


def _letters(name: str) -> str:
    """Keep a name's letters and digits. Apps rename `math.sum` to `math_sum` for providers, and models use both."""
    return "".join(filter(str.isalnum, name))


def _unpaired(history: list[Message]) -> list[str]:
    waiting: list[str] = []
    for message in history:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                return [GapKind.RESULT_WITHOUT_CALL.gap()]
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        elif made := message.get("tool_calls"):
            waiting = [tool_call["id"] for tool_call in made]
    return [GapKind.CALL_WITHOUT_RESULT.gap()] if waiting else []


def remedy(kind: GapKind | None, source: str | None) -> str:
    """Say how to prevent a kind of gap. `source` is the format or the instrumentation that its trace came from."""
    if kind in (GapKind.PROVIDER_HISTORY, GapKind.PROVIDER_PROMPT):
        return f"send the whole prompt and history with each request, or {RECORDER} and use its sessions"
    if kind in (GapKind.PROVIDER_TOOL, GapKind.PROVIDER_CONTENT):
        return "only that provider can serve this; pin other turns, or send the content inline"
    if kind in OF_ANY_SOURCE:
        return f"{OF_ANY_SOURCE[kind]}, or {RECORDER}"
    lacks_definition = kind in (GapKind.UNDEFINED_TOOL, GapKind.TOOL_WITHOUT_PARAMETERS)
    if source not in CONTENT:
        if lacks_definition:
            return 'log each request\'s "tools" beside its messages'
        return "log every message whole, with the ids of tool calls and their results"
    if lacks_definition and source == "genai":
        return f"upgrade to a release that sets gen_ai.tool.definitions whole, or {RECORDER}"
    if source not in OVER_OTLP:
        return f"{CONTENT[source]}, or {RECORDER}"
    if kind in (GapKind.NO_HISTORY, GapKind.NO_RESPONSE):
        return f"{CONTENT[source]}; also {LIMITS}"
    return f"{LIMITS}; also {CONTENT[source]}"
