"""The cluster's processes."""

import click


@click.command()
@click.option("--provider", "providers", multiple=True, metavar="NAME", help="Serve only this provider's queue.")
def worker(providers: tuple[str, ...]) -> None:
    """Replay and judge shards from the broker, for every provider by default."""
    from tracepin.config import load_config
    from tracepin_workers.service import serve

    serve(load_config(), providers)


@click.command()
def scheduler() -> None:
    """Close rounds, store verdicts and recover lost work."""
    from tracepin.config import load_config
    from tracepin_scheduler.service import serve

    serve(load_config())


COMMANDS = (worker, scheduler)
