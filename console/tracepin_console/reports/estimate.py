"""A dry run's estimate, for the terminal."""

from typing import TYPE_CHECKING

from rich.console import Console

from tracepin_console.reports.text import table
from tracepin_console.reports.wording import counted, dollars

if TYPE_CHECKING:
    from tracepin_scheduler.estimate import Estimate


def show_estimate(console: Console, estimate: "Estimate") -> None:
    numbers = ("calls", "input tokens", "output tokens", "cost")
    rows = [
        [
            line.label,
            *(f"{n:,.0f}" for n in (line.calls, line.input_tokens, line.output_tokens)),
            dollars(line.cost),
        ]
        for line in (*estimate.lines, estimate.total)
    ]
    minutes = estimate.seconds / 60
    time = f"{minutes:,.0f} minutes" if minutes >= 2 else f"{max(1, estimate.seconds):.0f} s"
    console.print(f"A dry run on {counted(estimate.cases, 'case')}: no call was made. A pass takes about:\n")
    console.print(table(("", *numbers), rows, numbers=numbers), "")
    console.print(f"About {time}, set by {estimate.timed_by}; limits that are not in the config would add to it.")
    console.print(
        f"The first round is {counted(estimate.first_round_calls, 'call')}; the rest depends on what it finds, and "
        f"a regression takes more. The run stops at {counted(estimate.max_calls, 'call')}."
    )
