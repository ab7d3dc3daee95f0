"""What `traces audit` prints."""

from collections import Counter

from tracepin.store import dataset
from tracepin.store.database import Connection
from tracepin.traces.remedies import remedy
from tracepin_console.reports.text import counted, in_full, terminal

MOST_GAPS = 20


def show_audit(connection: Connection) -> None:
    console, stored = terminal(), dataset.coverage(connection)
    if not stored.traces:
        console.print("There are no traces; run `tracepin import PATH` first.")
        return
    replayable = stored.turns - stored.turns_with_gaps
    console.print(
        f"{stored.whole_traces:,} of {counted(stored.traces, 'trace')} can be replayed whole, "
        f"and {replayable:,} of {counted(stored.turns, 'turn')} can be pinned."
    )
    turns: Counter[tuple[str | None, str]] = Counter()
    examples: dict[tuple[str | None, str], str] = {}
    for source, gaps, count, example in dataset.gap_counts(connection):
        for gap in gaps:
            turns[source, gap] += count
            examples.setdefault((source, gap), example)
    for (source, gap), count in turns.most_common(MOST_GAPS):
        origin = f" from {source}" if source else ""
        lines = (
            f"{counted(count, 'turn')}{origin}: {gap}",
            f"  Fix: {remedy(gap, source)}.",
            f"  See: tracepin traces show {examples[source, gap]}",
        )
        console.print("", in_full("\n".join(lines)), sep="\n", soft_wrap=True)
    if len(turns) > MOST_GAPS:
        console.print(f"\n… and {len(turns) - MOST_GAPS} rarer gaps.")
    if stored.without_model:
        console.print(f"\nNo model is recorded in {counted(stored.without_model, 'turn')}: runs need --baseline-model.")
    if stored.without_latency:
        console.print(
            f"\nNo timing is recorded in {counted(stored.without_latency, 'turn')}; only --no-baseline needs it."
        )
