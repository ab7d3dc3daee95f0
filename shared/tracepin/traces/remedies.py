"""What to change in an app's instrumentation so that a gap stops happening."""

RECORDER = "wrap the client in tracepin's recorder"
LIMITS = "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT to 4096, and unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
CONTENT = {
    "openinference": "unset the OPENINFERENCE_HIDE_* variables",
    "openllmetry": "set TRACELOOP_TRACE_CONTENT=true",
    "genai": (
        "set OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and "
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY; if messages go out as logs, export the logs too"
    ),
    "langfuse": "leave capture_input and capture_output on, and export whole observations",
    "langsmith": "unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS",
    "mlflow": "use MLflow's autologging for the model's SDK, with no span processor that masks inputs",
}
OVER_OTLP = ("openinference", "openllmetry", "genai")


def remedy(gap: str, source: str | None) -> str:
    if "previous_response_id" in gap or "provider" in gap:
        return "send the whole history with each request, or log the earlier requests too"
    if source not in CONTENT:
        if "defined" in gap or "definition" in gap:
            return 'log each request\'s "tools" beside its messages'
        return "log every message whole, with the ids of tool calls and their results"
    if "defined" in gap or "definition" in gap:
        upgrade = "upgrade to a release that sets gen_ai.tool.definitions" if source == "genai" else CONTENT[source]
        return f"{upgrade}, or {RECORDER}"
    if source in OVER_OTLP and "missing" not in gap:
        return LIMITS
    return f"{CONTENT[source]}; in long conversations, {LIMITS}" if source in OVER_OTLP else CONTENT[source]
