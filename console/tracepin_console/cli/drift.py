"""Check that production's model still behaves as it did."""

import sys
from typing import TYPE_CHECKING, Any

import click

from tracepin.errors import UsageError
from tracepin_console.cli.options import budget_options, make_request, open_project, report_options
from tracepin_console.cli.reporting import ReportingCommand, reporting

if TYPE_CHECKING:
    from tracepin.config.project import WebhookSettings
    from tracepin.model.report import RunResult


@click.command(cls=ReportingCommand)
@click.argument("suite")
@click.option("--baseline", metavar="NAME", help="Check this named baseline from the config.")
@click.option("--reset", is_flag=True, help="Check nothing, and store today's replays as the reference.")
@click.option("--dry-run", is_flag=True, help="Print the expected and maximum cost, without calling a model.")
@click.option("--seed", type=int, help="Seed tracepin's random choices. This does not seed the model.")
@budget_options
@report_options
def drift(reset: bool, dry_run: bool, **options: Any) -> None:
    """Check whether production's model has become worse.

    This replays SUITE with no change, and compares the results with its stored replays. The first check compares with
    the recordings, and stores replays if it passes.
    """
    with reporting(options, posts=not (dry_run or reset)) as output:
        from tracepin.model.run import RunRequest
        from tracepin_console.runs import runner

        if dry_run and (reset or output.files.paths.keys() - {"json"}):
            raise UsageError("--dry-run cannot be combined with --reset, or with any report except --json; drop one")
        request = make_request(RunRequest, drift=True, **options)
        with open_project() as (config, database):
            if dry_run:
                sys.exit(output.estimate(runner.dry_run(config, database, request)))
            run_id = runner.start_run(config, database, request, store_baseline=reset)
            sys.exit(output.report(runner.run_to_end(config, database, run_id)))


def post_scheduled(webhook: "WebhookSettings", result: "RunResult") -> None:
    """Post the result of a check that the scheduler began. The scheduler cannot import the reports itself."""
    import logging

    from tracepin_console.reports.view import ResultView
    from tracepin_console.reports.webhook import post

    if problem := post(webhook, ResultView(result, trace_text=webhook.trace_text)):
        logging.getLogger(__name__).warning("nothing was posted to the webhook: %s", problem)


COMMANDS = (drift,)
