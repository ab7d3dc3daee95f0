"""What to change in an app's instrumentation so that a gap stops happening."""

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
OVER_OTLP = ("openinference", "openllmetry", "genai", "vercel", "adk")


def remedy(gap: str, source: str | None) -> str:
    if "is kept by the provider" in gap:
        return f"send the whole prompt and history with each request, or {RECORDER} and use its sessions"
    if "provider" in gap:
        return "only that provider can serve this; pin other turns, or send the content inline"
    if "attachment" in gap:
        return f"send images inline, or {RECORDER}"
    if source not in CONTENT:
        whole = "log every message whole, with the ids of tool calls and their results"
        return 'log each request\'s "tools" beside its messages' if "defined" in gap else whole
    if "defined" in gap and source == "genai":
        return f"upgrade to a release that sets gen_ai.tool.definitions whole, or {RECORDER}"
    if source not in OVER_OTLP:
        return f"{CONTENT[source]}, or {RECORDER}"
    return f"{CONTENT[source]}; also {LIMITS}" if "missing" in gap else f"{LIMITS}; also {CONTENT[source]}"
