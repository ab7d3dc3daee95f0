"""LangSmith's runs, whole or as posts and patches, as spans with OpenInference's names for the same things."""

from collections.abc import Iterator
from typing import Any

from tracepin.traces.spans.span import Span, as_object, as_text, first, objects, read_time_ns

LISTS = ("post", "patch", "runs")


def recognises(record: dict[str, Any]) -> bool:
    return any("run_type" in run or "dotted_order" in run for run in _runs(record)[:1])


def _runs(record: dict[str, Any]) -> list[dict[str, Any]]:
    return [run for key in LISTS for run in objects(record.get(key))] or [record]


def read(record: dict[str, Any]) -> Iterator[Span]:
    waiting = [(run, "") for run in _runs(record)]
    for run, trace_id in waiting:
        yield (span := _span(run, trace_id))
        waiting += [(child, span.trace_id) for child in objects(run.get("child_runs"))]


def _span(run: dict[str, Any], trace_id: str) -> Span:
    extra, run_id = as_object(run.get("extra")), as_text(first(run, "id", "run_id"))
    metadata = as_object(extra.get("metadata") or run.get("metadata"))
    scores = {name: as_object(stats).get("avg") for name, stats in as_object(run.get("feedback_stats")).items()}
    is_patch = not run.get("run_type") or run.get("operation") == "patch"
    attributes = {
        "openinference.span.kind": "LLM" if is_patch else run["run_type"],
        "input.value": run.get("inputs"),
        "output.value": run.get("outputs") or None,
        "llm.invocation_parameters": extra.get("invocation_params"),
        "llm.request.model_name": metadata.get("ls_model_name"),
        "llm.token_count.prompt": run.get("prompt_tokens") or None,
        "llm.token_count.completion": run.get("completion_tokens"),
        "tag.tags": run.get("tags"),
        "metadata": metadata | {"scores": scores},
    }
    return Span(
        trace_id=as_text(run.get("trace_id")) or trace_id or run_id,
        span_id=run_id,
        parent_id=as_text(run.get("parent_run_id")),
        name=as_text(run.get("name")),
        start_ns=read_time_ns(run.get("start_time")),
        end_ns=read_time_ns(run.get("end_time")),
        attributes=attributes,
        error=as_text(run.get("error")) or None,
        export="langsmith",
        form="patch" if is_patch else "span",
    )
