"""Look at earlier runs, and prune old ones."""

from typing import Any

import click

from tracepin.errors import UsageError
from tracepin_console.cli.options import COUNT, DAYS, REPORTS, open_project, report_options
from tracepin_console.cli.reporting import ReportingCommand, reporting


@click.group()
def runs() -> None:
    """Look at earlier runs, and prune old ones."""


@runs.command("list")
@click.option("--suite", help="List only the runs of this suite.")
@click.option("--limit", type=COUNT, default=20, show_default=True, help="List at most this many runs.")
def list_(suite: str | None, limit: int) -> None:
    """List runs, newest first."""
    from tracepin_console.reports.history import show_runs

    with open_project() as (_, database), database.read() as connection:
        show_runs(connection, suite, limit)


@runs.command(cls=ReportingCommand)
@click.argument("run", type=COUNT)
@click.option("--case", metavar="NAME", help="Show this case in full: its input, its reference and its replays.")
@click.option("--all", "every", is_flag=True, help="With --case, show every distinct replay, including rare ones.")
@report_options
def show(run: int, case: str | None, every: bool, **options: Any) -> None:
    """Show RUN's full report, and the settings that it used."""
    from tracepin.store import runs as stored
    from tracepin_console.reports.history import show_case, show_run
    from tracepin_scheduler.lifecycle import result_of
    from tracepin_scheduler.rounds import keep_evidence

    if case and (kind := next((kind for kind in REPORTS if options[f"{kind}_path"]), None)):
        raise UsageError(f"--{kind} writes a whole run's report; drop it or --case")
    if every and not case:
        raise UsageError("--all shows every replay of one case; name it with --case")
    if case and options["trace_text"] is False:
        raise UsageError("--case shows trace text; drop it or --no-trace-text")
    with reporting(options, posts=False) as output, open_project() as (_, database):
        keep_evidence(database, run)
        with database.read() as connection:
            if case:
                show_case(connection, run, case, every=every)
                return
            output.write(result_of(connection, stored.get(connection, run)))
            show_run(connection, run, output)


@runs.command()
@click.option("--days", type=DAYS, help="Prune runs older than this. The default is run_retention_days in the config.")
def prune(days: float | None) -> None:
    """Delete the replays of old runs. Verdicts, trends and reviews stay."""
    from tracepin.services.prune import prune_runs
    from tracepin.text import counted

    with open_project() as (config, database):
        if not (days := days or config.run_retention_days):
            raise UsageError("give --days, or set run_retention_days in tracepin.yaml")
        pruned = prune_runs(database, days)
    click.echo(f"Pruned {counted(pruned.runs, 'run')} older than {days:g} days.")
    if pruned.held:
        click.echo(f"Kept {counted(pruned.held, 'run')} held for review; `tracepin view` shows the cases to review.")


COMMANDS = (runs,)
