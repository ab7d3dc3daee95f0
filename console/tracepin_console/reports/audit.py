"""What `traces audit` prints."""

from collections import Counter, defaultdict

from tracepin.store import dataset
from tracepin.store.database import Connection
from tracepin.traces.remedies import remedy
from tracepin_console.reports.text import in_full, terminal
from tracepin_console.reports.wording import counted

MAX_GAPS = 5  # for one remedy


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
    by_remedy: dict[str, Counter[str]] = defaultdict(Counter)
    examples: dict[str, str] = {}
    for source, gaps, count, example in dataset.gap_counts(connection):
        for gap in gaps:
            by_remedy[fix := remedy(gap, source)][f"{gap} ({source})" if source else gap] += count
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
