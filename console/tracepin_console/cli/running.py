"""Start, resume and cancel runs."""

import sys
from typing import Any

import click

from tracepin.errors import UsageError
from tracepin_console.cli.options import COUNT, budget_options, make_request, open_project, report_options, run_options
from tracepin_console.cli.reporting import ReportingCommand, reporting


@click.command(cls=ReportingCommand)
@run_options
@click.option("--dry-run", is_flag=True, help="Print the expected and maximum cost, without calling a model.")
@click.option("--blame", is_flag=True, help="After a regression, also find the edit to blame, within the run's caps.")
def run(dry_run: bool, blame: bool, **options: Any) -> None:
    """Replay SUITE against a change, and give a verdict. It runs on the cluster if a broker is configured."""
    with reporting(options, posts=not dry_run) as output:
        from tracepin.model.run import RunRequest
        from tracepin_console.runs import runner

        if dry_run and (unwritable := sorted(output.files.paths.keys() - {"json"})):
            raise UsageError(f"a dry run has no verdict for --{unwritable[0]}; drop one of the two, or use --json")
        request = make_request(RunRequest, **options)
        with open_project() as (config, database):
            if dry_run:
                sys.exit(output.estimate(runner.dry_run(config, database, request)))
            result = runner.run_to_end(config, database, runner.start_run(config, database, request))
            if blame and result.report:
                from tracepin_console.runs.blame import with_blame

                result.report = with_blame(config, database, result.report)
            sys.exit(output.report(result))


@click.command(cls=ReportingCommand)
@click.argument("run", type=COUNT, required=False)
@budget_options
@report_options
def resume(run: int | None, max_calls: int | None, max_cost: float | None, **options: Any) -> None:
    """Continue RUN, or the latest unfinished run. Calls that were already stored are not repeated."""
    from tracepin.model.money import Budget
    from tracepin.store import runs
    from tracepin_console.runs import runner
    from tracepin_scheduler import lifecycle

    with reporting(options, posts=True) as output, open_project() as (config, database):
        with database.write() as connection:
            resumed = lifecycle.resume(connection, config, run, Budget(max_calls=max_calls, max_cost=max_cost))
            spec = runs.spec(connection, resumed.id)
        if not (spec.is_gate and spec.candidates):
            output.webhook = None  # it is no gate
        sys.exit(output.report(runner.run_to_end(config, database, resumed.id)))


@click.command()
@click.argument("run", type=COUNT)
def cancel(run: int) -> None:
    """Cancel RUN. A cancelled run cannot be resumed."""
    from tracepin.store import runs
    from tracepin_scheduler import lifecycle

    with open_project() as (_, database), database.write() as connection:
        if not lifecycle.cancel(connection, run, "by `tracepin cancel`"):
            raise UsageError(f"run {run} is {runs.get(connection, run).status} already, so there is nothing to cancel")
    click.echo(f"Cancelled run {run}.")


@click.command("store-baseline")
@click.argument("suite")
@click.option(
    "--preset", type=click.Choice(["prompt-edit", "model-migration"]), help="The preset that later runs will use."
)
@budget_options
def store_baseline(**options: Any) -> None:
    """Store baseline replays before a model is retired. `run --no-baseline` then compares with them."""
    from tracepin.model.run import RunRequest
    from tracepin_console.reports.output import Output
    from tracepin_console.runs import runner

    request = make_request(RunRequest, **options)
    with open_project() as (config, database):
        run_id = runner.start_run(config, database, request, store_baseline=True)
        sys.exit(Output(None).report(runner.run_to_end(config, database, run_id)))


COMMANDS = (run, resume, cancel, store_baseline)
