"""The commands that start the server, which takes traces from instrumented apps and shows runs in a browser."""

import click

from tracepin_console.cli.options import COUNT, PORT, open_project


@click.command()
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. On any but loopback, trace ingestion and the web app each require their token.",
)
@click.option("--port", type=PORT, default=4318, show_default=True, help="The port to listen on.")
def serve(host: str, port: int) -> None:
    """Receive traces over HTTP, and serve the web app.

    TRACEPIN_INGEST_TOKEN protects trace ingestion, and TRACEPIN_VIEW_TOKEN protects the web app.
    """
    import asyncio

    from tracepin.cluster.monitoring import log_as_json
    from tracepin.services.redactor import installed_redactor
    from tracepin_console.web import guard, server

    access = guard.access_at(host)
    with open_project() as (config, database):
        with database.write() as connection:
            redactor = installed_redactor(config, connection)
        log_as_json()
        runner = server.make_runner(database, redactor, access)
        asyncio.run(server.serve(runner, host, port, lambda address: server.log_parts(access, address)))


@click.command()
@click.argument("run", type=COUNT, required=False)
@click.option("--port", type=PORT, help="The port to listen on. The default is any free port.")
@click.option("--no-browser", is_flag=True, help="Print the address without opening a browser.")
def view(run: int | None, port: int | None, no_browser: bool) -> None:
    """Open the web app on this machine. It starts at RUN, or at the list of runs."""
    import asyncio
    import threading
    import webbrowser

    from tracepin.store import runs
    from tracepin_console.web import guard, server

    def announce(address: str) -> None:
        click.echo(f"The app is at {(page := address + (f'/runs/{run}' if run else '/'))} until Ctrl-C.")
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[page], daemon=True).start()  # some browsers do not return

    with open_project() as (_, database):
        if run:
            with database.read() as connection:
                runs.get(connection, run)
        runner = server.make_runner(database, None, guard.Access(takes_traces=False, shows_app=True))
        asyncio.run(server.serve(runner, "127.0.0.1", port or 0, announce))


COMMANDS = (view, serve)
