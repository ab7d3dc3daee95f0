"""The commands that start a cluster's processes, trigger its runs and check on it."""

import secrets
import sys
from typing import Any

import click

from tracepin_console.cli.drift import post_scheduled
from tracepin_console.cli.options import PORT, SECONDS, BoundedNumber, combined, make_request, open_project, run_options
from tracepin_console.cli.reporting import ReportingCommand, reporting

metrics_options = combined(
    click.option("--metrics-port", type=PORT, help="Serve Prometheus metrics on this port."),
    click.option("--metrics-host", default="127.0.0.1", show_default=True, help="The address to serve metrics on."),
)


@click.command(cls=ReportingCommand)
@run_options
@click.option("--key", help="An idempotency key. Repeating the command with the same key waits for the existing run.")
@click.option(
    "--pull-request", metavar="ID", help="The pull request under test. Its runs of older commits are cancelled."
)
@click.option("--commit", metavar="SHA", help="The commit under test. Git's HEAD by default.")
@click.option(
    "--timeout",
    type=SECONDS,
    default=3600,
    show_default=True,
    help="How long to wait for the verdict. The run continues after a timeout.",
)
def trigger(key: str | None, timeout: float, **options: Any) -> None:
    """Ask the cluster for a run, and wait for its verdict. For CI: it needs TRACEPIN_BROKER and nothing else."""
    from tracepin.cluster.triggers import TriggerRequest
    from tracepin.config.project import load_config
    from tracepin_console.runs import trigger

    with reporting(options, posts=True) as output:
        request, broker = make_request(TriggerRequest, **options), load_config().require_broker()
        sys.exit(output.report(trigger.trigger(broker, key or secrets.token_hex(12), request, timeout)))


# A trigger can allow no live tool and name no code.
for option in trigger.params:
    if isinstance(option, click.Option) and option.name in ("live", "baseline_folder"):
        option.hidden = True


@click.command()
@click.option("--provider", "providers", multiple=True, metavar="NAME", help="Serve only this provider's queue.")
@metrics_options
def worker(providers: tuple[str, ...], metrics_host: str, metrics_port: int | None) -> None:
    """Start a worker, which replays and judges queued cases. It serves every provider by default."""
    from tracepin.cluster.monitoring import Address
    from tracepin.config.project import load_config
    from tracepin_workers.service import serve

    serve(load_config(), providers, Address(metrics_host, metrics_port) if metrics_port else None)


@click.command()
@metrics_options
def scheduler(metrics_host: str, metrics_port: int | None) -> None:
    """Start the cluster's scheduler. It starts triggered runs, plans their rounds and recovers lost work."""
    from tracepin.cluster.monitoring import Address
    from tracepin.config.project import load_config
    from tracepin_scheduler.service import serve

    config, metrics_at = load_config(), Address(metrics_host, metrics_port) if metrics_port else None
    serve(config, metrics_at, lambda result: post_scheduled(config.webhook, result))


@click.command()
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Any but loopback requires FLOWER_BASIC_AUTH.",
)
@click.option("--port", type=PORT, default=5555, show_default=True, help="The port to listen on.")
def flower(host: str, port: int) -> None:
    """Watch the cluster's tasks in a browser, read-only."""
    from tracepin.config.project import load_config
    from tracepin_console.flower import serve_flower

    serve_flower(load_config().require_broker(), host, port)


@click.command()
@click.argument("function", metavar="MODULE:FUNCTION")
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Any but loopback requires TRACEPIN_TARGET_TOKEN.",
)
@click.option("--port", type=PORT, default=8700, show_default=True, help="The port to listen on.")
@click.option(
    "--processes",
    type=BoundedNumber("n", click.IntRange(1, 256)),
    help="How many cases to replay at once. The default is replay.processes in the config.",
)
def target(function: str, host: str, port: int, processes: int | None) -> None:
    """Serve your agent to workers over HTTP. It runs in a sandbox, with its tools stubbed."""
    import asyncio

    from tracepin.config.project import load_config
    from tracepin_workers.agents.service import serve

    asyncio.run(serve(load_config(), function, host, port, processes))


@click.command()
def status() -> None:
    """Show unfinished runs, queues, workers and limits."""
    from tracepin_console.reports.status import show_status

    with open_project() as (config, database):
        show_status(config, database)


@click.command()
def doctor() -> None:
    """Check the config, database, broker, workers and providers. It spends nothing."""
    from tracepin.codec import as_name
    from tracepin_console.doctor import examine

    codes = []
    for check in examine():
        colour = {"ok": "green", "note": "yellow", "FAIL": "red"}[check.result]
        click.echo(f"{click.style(f'{check.result:4}', colour)}  {check.part}: {as_name(check.detail)}")
        codes.append(check.exit_code)
    sys.exit(next(filter(None, codes), 0))


@click.command()
def migrate() -> None:
    """Upgrade the database schema now. Otherwise the first command that uses it does so."""
    with open_project() as (_, database):
        click.echo(f"The database {database} is up to date.")


COMMANDS = (trigger, worker, scheduler, target, flower, status, doctor, migrate)
