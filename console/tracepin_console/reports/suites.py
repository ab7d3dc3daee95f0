"""What `import`, `pin` and the `suite` commands print."""

import shlex
from typing import TYPE_CHECKING

from tracepin.model.suite import Suite
from tracepin.services.coverage import Coverage, coverage
from tracepin.services.refresh import drift
from tracepin.store import suites
from tracepin.store.database import Connection, Database
from tracepin.store.traces import SaveResult
from tracepin.text import counted
from tracepin_console.reports.text import in_full, table, terminal

if TYPE_CHECKING:
    from tracepin.services.import_traces import Imported
    from tracepin.services.pin import Pinned

MAX_MISSING_SHOWN = 20
OTHER_RESULTS = {
    SaveResult.KNOWN: "already stored",
    SaveResult.EXTENDED: "updated",
    SaveResult.RENAMED: "more stored under a new id, since another conversation has theirs",
}


def show_suites(connection: Connection) -> None:
    rows = [
        (suite.name, str(suite.version), f"{suite.size:,}", str(len(suite.plan.strata)), ", ".join(suite.plan.axes))
        for suite in suites.latest(connection)
    ]
    numbers = ("version", "cases", "strata")
    terminal().print(table(("suite", *numbers, "by"), rows, numbers=numbers) if rows else "No suites yet.")


def show_suite(database: Database, connection: Connection, suite: Suite, days: float) -> bool:
    """Print a suite's strata beside recent traffic, and say whether the suite still covers that traffic."""
    console, plan, moved = terminal(), suite.plan, drift(database, connection, suite, days)
    lines = [f"{suite.name}@{suite.version}: {counted(suite.size, 'case')}, by {', '.join(plan.axes) or 'no axis'}."]
    if plan.drawn_at:
        lines.append(f"Drawn on {plan.drawn_at:%Y-%m-%d}" + (f", where {plan.where}." if plan.where else "."))
    if plan.kept:
        lines.append(f"Pinned for good: {', '.join(plan.kept)}.")
    if plan.reason:
        lines.append(f"Why this version: {plan.reason}")
    console.print(in_full("\n".join(lines)), end="\n\n", soft_wrap=True)

    numbers = ("cases", "traffic then", "traffic now")
    rows = []
    for stratum in moved.strata:
        now = (f"{stratum.share_now:.1%}", stratum.remark) if moved.turns else ()
        rows.append((stratum.name, f"{stratum.cases:,}", f"{stratum.share_then:.1%}", *now))
    console.print(table(("stratum", *numbers, ""), rows, numbers=numbers))
    if not moved.turns:
        console.print("\nThere is no stored traffic to compare it with.")
        return True
    console.print(
        f"\nDrift: {moved.moved:.0%} of traffic has moved between strata, "
        f"by the last {days:g} days stored ({counted(moved.turns, 'turn')})."
    )
    _show_coverage(suite, coverage(database, connection, suite))
    if not any(stratum.remark in ("new", "starved") for stratum in moved.strata):
        return True
    options = [word for axis in plan.axes for word in ("--by", axis)] + (["--where", plan.where] if plan.where else [])
    command = shlex.join(["tracepin", "pin", suite.name, "--size", str(suite.size), *options])
    console.print(in_full(f"A refresh keeps each stratum's size. To cover the others: {command}"), soft_wrap=True)
    return False


def _show_coverage(suite: Suite, found: Coverage) -> None:
    console, turns = terminal(), f"the newest {counted(found.turns, 'turn')}"
    if not found.missing:
        if found.used:
            console.print(f"Coverage: some case exercises every tool and label in {turns}.")
        return
    share = f"{len(found.missing):,} of the {found.used:,}"
    console.print(f"Coverage: no case exercises {share} tools and labels in {turns}.\n")
    rows = [(str(behaviour), f"{count:,}", example) for behaviour, count, example in found.missing[:MAX_MISSING_SHOWN]]
    console.print(table(("not exercised", "turns", "such as"), rows, numbers=("turns",)))
    if found.missing[MAX_MISSING_SHOWN:]:
        console.print(f"and {len(found.missing) - MAX_MISSING_SHOWN:,} rarer ones")
    command = shlex.join(["tracepin", "suite", "add", suite.name, found.missing[0][2]])
    console.print(in_full(f"\nTo cover one, pin such a turn: {command}"), soft_wrap=True)


def export_warning(suite: Suite, has_detector: bool) -> str:
    if not suite.contents.redacted_with or suite.contents.unredacted:
        return "It holds conversations that were NOT redacted. Read it before you share or commit it."
    rest = "whatever your detector missed" if has_detector else "names, postal addresses, dates of birth, account ids"
    covered = "Keys, e-mail addresses, phone and card numbers are pseudonyms."
    return f"{covered} NOT covered: {rest}, images. Read it before you commit it."


def import_summary(imported: "Imported") -> str:
    parts = [f"Imported {counted(imported.stored[SaveResult.NEW], 'trace')}"]
    parts += [f"{imported.stored[kind]:,} {words}" for kind, words in OTHER_RESULTS.items() if imported.stored[kind]]
    if imported.with_gaps:
        parts.append(f"{imported.with_gaps:,} with gaps, such as that {imported.first_gap}")
    if bad_records := imported.skipped - imported.skipped_files:
        parts.append(f"skipped {counted(bad_records, 'bad record')}")
    if imported.skipped_files:
        parts.append(f"skipped {counted(imported.skipped_files, 'file')} that could not be read")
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
    if suite.plan.topics:
        console.print("\nThe topics come from the requests' wording and the tools called. A refresh keeps them.")
    if merger := suite.plan.merger:
        merged = f"{len(merger.parts)} strata are merged as {merger.name}"
        console.print(in_full(f"\n{merged}, so that none has a single case."))
    if pinned.left_out_for_gaps:
        left_out = counted(pinned.left_out_for_gaps, "turn")
        console.print(f"\nLeft out {left_out} with gaps; `tracepin traces audit` says what they lack.")
    if pinned.accepted_left_behind:
        left_behind = counted(pinned.accepted_left_behind, "case")
        console.print(
            f"\nNot drawn again: {left_behind} with an accepted change. New cases are held to their recordings."
        )
    if suite.plan.adoptions:
        console.print("Those from older traces take the model and prompt that were accepted for their stratum.")
