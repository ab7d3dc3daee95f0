"""What `import`, `pin` and the `suite` commands print."""

import shlex
from typing import TYPE_CHECKING

from tracepin.model.suite import Suite
from tracepin.services.coverage import Coverage, coverage
from tracepin.services.traffic_drift import drift, pin_command
from tracepin.store import suites
from tracepin.store.database import Connection, Database
from tracepin.store.traces import SaveResult
from tracepin.text import counted
from tracepin_console.reports import versions
from tracepin_console.reports.text import in_full, table, terminal
from tracepin_console.reports.wording import percent

if TYPE_CHECKING:
    from tracepin.services.import_traces import Imported
    from tracepin.services.pin import Pinned
    from tracepin.services.refresh import Revised

MAX_MISSING_SHOWN = 20
OTHER_RESULTS = {
    SaveResult.KNOWN: "already stored",
    SaveResult.EXTENDED: "updated",
    SaveResult.RENAMED: "more stored under a new id, because a different conversation already has the same id",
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
        lines.append(f"Sampled on {plan.drawn_at:%Y-%m-%d}" + (f", where {plan.where}." if plan.where else "."))
    if plan.kept:
        lines.append(f"Pinned permanently: {', '.join(plan.kept)}.")
    if plan.reason:
        lines.append(f"Why this version: {plan.reason}")
    if suite.version > 1:
        earlier = suites.find(connection, f"{suite.name}@{suite.version - 1}")
        lines.append(f"Since version {earlier.version}: {versions.describe(connection, earlier, suite)}")
    console.print(in_full("\n".join(lines)), end="\n\n", soft_wrap=True)

    numbers = ("cases", "traffic at pin", "traffic now")
    rows = []
    for stratum in moved.strata:
        now = (f"{stratum.share_now:.1%}", stratum.remark) if moved.turns else ()
        then = f"{stratum.share_then:.1%}" if stratum.cases else "-"
        rows.append((stratum.name, f"{stratum.cases:,}", then, *now))
    if plan.uncovered:
        rows.append(("(strata with no case)", "0", f"{plan.uncovered / plan.traffic:.1%}"))
    console.print(table(("stratum", *numbers, ""), rows, numbers=numbers))
    if not moved.turns:
        console.print("\nThere is no stored traffic to compare it with.")
        return True
    console.print(
        f"\nDrift: {moved.moved:.0%} of traffic has moved between strata, "
        f"based on the last {days:g} days of traces ({counted(moved.turns, 'turn')})."
    )
    _show_coverage(suite, coverage(database, connection, suite))
    if not moved.is_covered:
        console.print(in_full(_how_to_cover(suite)), soft_wrap=True)
    return moved.is_covered


def _how_to_cover(suite: Suite) -> str:
    return f"A refresh keeps each stratum's size. To cover today's traffic, pin again: {pin_command(suite)}"


def refresh_summary(revised: "Revised") -> str:
    suite = revised.suite
    version = f"{suite.name}@{suite.version}"
    if not revised.cases:
        return f"{version} is unchanged: no traces for its strata were imported since it was sampled."
    lines = [f"Replaced {revised.cases} of {suite.size} cases, as {version}."]
    if suite.plan.uncovered:
        share = percent(suite.plan.uncovered / suite.plan.traffic)
        lines += [f"{share} of traffic is in strata that have no case.", _how_to_cover(suite)]
    return "\n".join(lines)


def _show_coverage(suite: Suite, found: Coverage) -> None:
    console, turns = terminal(), f"the newest {counted(found.turns, 'turn')}"
    if not found.missing:
        if found.used:
            console.print(f"Coverage: the suite exercises every tool and label in {turns}.")
        return
    share = f"{len(found.missing):,} of the {found.used:,}"
    console.print(f"Coverage: no case exercises {share} tools and labels in {turns}.\n")
    rows = [(str(behaviour), f"{count:,}", example) for behaviour, count, example in found.missing[:MAX_MISSING_SHOWN]]
    console.print(table(("not exercised", "turns", "example"), rows, numbers=("turns",)))
    if found.missing[MAX_MISSING_SHOWN:]:
        console.print(f"and {len(found.missing) - MAX_MISSING_SHOWN:,} rarer ones")
    command = shlex.join(["tracepin", "suite", "add", suite.name, found.missing[0][2]])
    console.print(in_full(f"\nTo cover one, pin such a turn: {command}"), soft_wrap=True)


def export_warning(suite: Suite, has_detector: bool) -> str:
    if not suite.contents.redacted_with or suite.contents.unredacted:
        return "The file holds conversations that were NOT redacted. Read it before you share or commit it."
    rest = "whatever your detector missed" if has_detector else "names, postal addresses, dates of birth, account ids"
    covered = "Keys, e-mail and IP addresses, and phone, card, bank and ID numbers were replaced by pseudonyms."
    return f"{covered} NOT redacted: {rest}, images. Read it before you commit it."


def import_summary(imported: "Imported") -> str:
    parts = [f"Imported {counted(imported.stored[SaveResult.NEW], 'trace')}"]
    parts += [f"{imported.stored[kind]:,} {words}" for kind, words in OTHER_RESULTS.items() if imported.stored[kind]]
    if imported.with_gaps:
        parts.append(f"{imported.with_gaps:,} with gaps that prevent a replay (for example, {imported.first_gap})")
    if bad_records := imported.skipped - imported.skipped_files:
        parts.append(f"skipped {counted(bad_records, 'bad record')}")
    if imported.skipped_files:
        parts.append(f"skipped {counted(imported.skipped_files, 'file')} that could not be read")
    return "; ".join(parts) + "."


def show_pinned(pinned: "Pinned") -> None:
    console, suite, traffic = terminal(), pinned.suite, pinned.suite.plan.traffic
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
        console.print(in_full(f"\n{merged}, so that no stratum has only one case."))
    if pinned.left_out_for_gaps:
        left_out = counted(pinned.left_out_for_gaps, "turn")
        console.print(f"\nLeft out {left_out} with gaps; `tracepin traces audit` says what they lack.")
    if pinned.accepted_left_behind:
        left_behind = counted(pinned.accepted_left_behind, "case")
        console.print(
            f"\nNot sampled again: {left_behind} with an accepted change. New cases are compared with their recordings."
        )
    if suite.plan.adoptions:
        console.print("Cases from older traces use the model and prompt that were accepted for their stratum.")
