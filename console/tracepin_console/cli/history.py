"""Look at earlier runs."""

from pathlib import Path

import click

from tracepin.errors import UsageError
from tracepin_console.cli.opening import opened
from tracepin_console.cli.options import json_option


@click.group()
def runs() -> None:
    """Look at earlier runs."""


@runs.command("list")
@click.option("--suite", help="Only this suite's.")
@click.option("--limit", type=click.IntRange(1, 10**6), default=20, show_default=True)
def list_(suite: str | None, limit: int) -> None:
    """List runs, newest first."""
    from tracepin_console.reports.history import show_runs

    with opened() as (_, database), database.read() as connection:
        show_runs(connection, suite, limit)


@runs.command()
@click.argument("run", type=click.IntRange(min=1))
@click.option("--case", metavar="NAME", help="Show this case in full: its input, its reference and every replay.")
@json_option
def show(run: int, case: str | None, json_path: Path | None) -> None:
    """Show RUN's verdict, and what it was reached with."""
    from tracepin_console.reports.history import show_case, show_run
    from tracepin_console.reports.output import Output

    if case and json_path:
        raise UsageError("--json writes a whole run's report; drop it or --case")
    with opened() as (_, database), database.read() as connection:
        if case:
            show_case(connection, run, case)
        else:
            show_run(connection, run, Output(json_path))


COMMANDS = (runs,)
