"""What `import` and `pin` print."""

from typing import TYPE_CHECKING

from tracepin.store.traces import SaveResult
from tracepin_console.reports.text import in_full, table, terminal
from tracepin_console.reports.wording import counted

if TYPE_CHECKING:
    from tracepin.services.import_traces import Imported
    from tracepin.services.pin import Pinned

OTHER_RESULTS = {
    SaveResult.KNOWN: "already stored",
    SaveResult.EXTENDED: "updated",
    SaveResult.RENAMED: "more stored under a new id, since another conversation has theirs",
}


def import_summary(imported: "Imported") -> str:
    parts = [f"Imported {counted(imported.stored[SaveResult.NEW], 'trace')}"]
    parts += [f"{imported.stored[kind]:,} {words}" for kind, words in OTHER_RESULTS.items() if imported.stored[kind]]
    if imported.with_gaps:
        parts.append(f"{imported.with_gaps:,} with gaps, such as that {imported.first_gap}")
    if imported.skipped:
        parts.append(f"skipped {counted(imported.skipped, 'bad record')}")
    return "; ".join(parts) + "."


def show_pinned(pinned: "Pinned") -> None:
    console, suite = terminal(), pinned.suite
    traffic = sum(stratum.traffic for stratum in suite.plan.strata)
    by = f", by {', '.join(suite.plan.axes)}" if suite.plan.axes else ""
    console.print(in_full(f"Pinned {suite.name}@{suite.version}: {suite.size:,} of {counted(traffic, 'turn')}{by}."))
    console.print()
    numbers = ("cases", "of the suite", "turns", "of traffic")
    rows = (
        (
            stratum.name,
            f"{stratum.cases:,}",
            f"{stratum.cases / suite.size:.1%}",
            f"{stratum.traffic:,}",
            f"{stratum.traffic / traffic:.1%}",
        )
        for stratum in suite.plan.strata
    )
    console.print(table(("stratum", *numbers), rows, numbers=numbers))
    if pinned.left_out_for_gaps:
        left_out = counted(pinned.left_out_for_gaps, "turn")
        console.print(f"\nLeft out {left_out} with gaps; `tracepin traces audit` says what they lack.")
    if pinned.accepted_left_behind:
        left_behind = counted(pinned.accepted_left_behind, "case")
        console.print(
            f"\nNot drawn again: {left_behind} with an accepted change. New cases are held to their recordings."
        )
    if suite.plan.adoptions:
        console.print("Those from older traces take the model and prompt that were accepted for the whole suite.")
