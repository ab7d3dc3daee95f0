"""Find the edit that caused a regression."""

import sys
from typing import Any

import click

from tracepin.errors import OperationalError
from tracepin_console.cli.options import COUNT, DOLLARS, REPORTS, json_option, open_project


@click.command()
@click.argument("run", type=COUNT)
@click.option("--model", "label", metavar="LABEL", help="Examine this candidate, if several regressed.")
@click.option(
    "--budget", "--max-cost", type=DOLLARS, help="Spend at most this many dollars. The default limit is what RUN spent."
)
@click.option("--max-calls", type=COUNT, help="Make at most this many model calls.")
@json_option
def blame(run: int, label: str | None, budget: float | None, max_calls: int | None, **options: Any) -> None:
    """Find the edits that cause RUN's regression. An edit is a line of the prompt, a tool, a parameter or the model.

    The exit code is 0 if every edit was found harmful or harmless, and 3 if some remain unknown.
    """
    from tracepin.model.money import Budget
    from tracepin_console.cli.reporting import reporting
    from tracepin_console.reports.edits import show_blame
    from tracepin_console.reports.output import json_text
    from tracepin_console.runs.blame import blame_run

    unused = dict.fromkeys([*(f"{kind}_path" for kind in REPORTS), "trace_text"])
    with reporting(unused | options, posts=False) as output, open_project() as (config, database):
        blamed = blame_run(config, database, run, label, Budget(max_calls=max_calls, max_cost=budget))
    show_blame(output.console, blamed.blame, blamed.report)
    output.files.write({"json": json_text(blamed.blame)})
    if blamed.trouble:
        raise OperationalError(blamed.trouble)
    sys.exit(blamed.exit_code)


COMMANDS = (blame,)
