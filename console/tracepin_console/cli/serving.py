"""The server that instrumented apps send their traces to."""

import os

import click

from tracepin.errors import UsageError
from tracepin_console.cli.opening import opened


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback, it needs TRACEPIN_INGEST_TOKEN.")
@click.option("--port", type=click.IntRange(1, 65535), default=4318, show_default=True, metavar="PORT")
def serve(host: str, port: int) -> None:
    """Take traces over HTTP. These are OTLP traces and logs, and the recorder's batches."""
    import asyncio

    from tracepin.logs import log_as_json
    from tracepin.traces.redaction.installed import installed_redactor
    from tracepin_console.web import server
    from tracepin_console.web.guard import TOKEN_VARIABLE, is_loopback

    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if not (token or is_loopback(host)):
        raise UsageError(
            f"--host {host} is open to other machines; set {TOKEN_VARIABLE} to a secret that apps will send"
        )
    with opened() as (config, database):
        with database.write() as connection:
            redactor = installed_redactor(config, connection)
        log_as_json()
        asyncio.run(server.serve(server.make_runner(database, redactor, token), host, port))


COMMANDS = (serve,)
