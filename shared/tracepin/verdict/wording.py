"""Measures and their figures in words."""

from tracepin.verdict.measures import IS_QUALITY, Measure

NAMES = {
    Measure.ANSWER: "answers worse than the recording",
    Measure.TOOLS: "tool calls off the recording",
    Measure.READ_ONLY_TOOLS: "tool calls off the recording, read-only ones included,",
    Measure.ASSERTIONS: "missed `should` assertions",
    Measure.ERRORS: "errors",
    Measure.LATENCY_P95: "p95 latency",
    Measure.LATENCY_P50: "median latency",
    Measure.INPUT_TOKENS: "input tokens a case",
    Measure.OUTPUT_TOKENS: "output tokens a case",
}


def amount(measure: Measure, value: float | None) -> str:
    if value is None:
        return "unknown"
    if IS_QUALITY[measure]:
        return f"{value:.0%}"
    return f"{value:,.0f} ms" if measure in (Measure.LATENCY_P50, Measure.LATENCY_P95) else f"{value:,.0f}"


def change_in_words(measure: Measure, before: float | None, after: float | None) -> str:
    if before is None:
        return f"{NAMES[measure]}: {amount(measure, after)}"
    return f"{NAMES[measure]} {amount(measure, before)} → {amount(measure, after)}"
