"""What `traces audit` prints."""

from collections import Counter, defaultdict

from tracepin.model.gaps import split_gap
from tracepin.store import dataset, traces
from tracepin.store.database import Connection
from tracepin.text import counted
from tracepin.traces.audit import remedy
from tracepin_console.reports.text import in_full, terminal

MAX_GAPS = 5  # for one remedy


def show_audit(connection: Connection) -> None:
    console, stored = terminal(), dataset.coverage(connection)
    if not stored.traces:
        console.print("There are no traces; run `tracepin import PATH` first.")
        return
    replayable = stored.turns - stored.turns_with_gaps
    console.print(
        f"{stored.whole_traces:,} of {counted(stored.traces, 'trace')} can be replayed in full, "
        f"and {replayable:,} of {counted(stored.turns, 'turn')} can be pinned."
    )
    by_remedy: dict[str, Counter[str]] = defaultdict(Counter)
    examples: dict[str, str] = {}
    for source, sentences, count, example in list(dataset.gap_counts(connection)):
        # The index of turns has only the sentences, so their kinds come from the example.
        gaps = (gap for trace in traces.load(connection, [example]) for call in trace.calls for gap in call.gaps)
        kinds = {sentence: kind for kind, sentence in map(split_gap, gaps)}
        for sentence in sentences:
            fix = remedy(kinds.get(sentence), source)
            by_remedy[fix][f"{sentence} ({source})" if source else sentence] += count
            examples.setdefault(fix, example)
    for fix, turns in sorted(by_remedy.items(), key=lambda each: -each[1].total()):
        lines = [f"{counted(count, 'turn')}: {gap}" for gap, count in turns.most_common(MAX_GAPS)]
        if len(turns) > MAX_GAPS:
            lines.append(f"… and {len(turns) - MAX_GAPS} more")
        lines += f"  Fix: {fix}.", f"  See: tracepin traces show {examples[fix]}"
        console.print("", in_full("\n".join(lines)), sep="\n", soft_wrap=True)
    if stored.without_model:
        console.print(f"\nNo model is recorded in {counted(stored.without_model, 'turn')}: runs need --baseline-model.")
    if stored.without_latency:
        console.print(
            f"\nNo timing is recorded in {counted(stored.without_latency, 'turn')}; only --no-baseline needs it."
        )
