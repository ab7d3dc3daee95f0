"""What `suite list`, `suite show` and `suite export` print."""

import shlex

from tracepin.model.suite import Suite
from tracepin.services.refresh import drift
from tracepin.store import suites
from tracepin.store.database import Connection, Database
from tracepin_console.reports.text import in_full, table, terminal
from tracepin_console.reports.wording import counted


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
    if not any(stratum.remark in ("new", "starved") for stratum in moved.strata):
        return True
    options = [word for axis in plan.axes for word in ("--by", axis)] + (["--where", plan.where] if plan.where else [])
    command = shlex.join(["tracepin", "pin", suite.name, "--size", str(suite.size), *options])
    console.print(in_full(f"A refresh keeps each stratum's size. To cover the others: {command}"), soft_wrap=True)
    return False


def export_warning(suite: Suite, has_detector: bool) -> str:
    if not suite.contents.redacted_with or suite.contents.unredacted:
        return "It holds conversations that were NOT redacted. Read it before you share or commit it."
    rest = "whatever your detector missed" if has_detector else "names, postal addresses, dates of birth, account ids"
    covered = "Keys, e-mail addresses, phone and card numbers are pseudonyms."
    return f"{covered} NOT covered: {rest}, images. Read it before you commit it."
