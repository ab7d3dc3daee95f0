"""The `tracepin` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import gc
import os
import sys
from typing import Any

import click

from tracepin.errors import Exit, TracepinError
from tracepin_console.cli import (
    blame,
    cluster,
    compare,
    drift,
    history,
    judge,
    project,
    running,
    serving,
    suites,
    traces,
)


class _Main(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Run the command. Exit 1 means a regression, so keep Python and Click from ending other failures with it."""
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's idle threads would only burn CPU
        gc.set_threshold(20_000, 20, 20)  # parsed JSON is many objects and no cycles
        try:
            return super().invoke(ctx)
        except (click.UsageError, click.exceptions.Exit):
            raise
        except TracepinError as error:
            from tracepin.codec import as_name

            click.echo(f"tracepin: {as_name(str(error))}", err=True)
            sys.exit(error.exit_code)
        except KeyboardInterrupt:
            click.echo("tracepin: interrupted", err=True)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader has gone, as `head` does
        except Exception:
            sys.excepthook(*sys.exc_info())
        sys.exit(Exit.UNFINISHED)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="tracepin")
def main() -> None:
    """Did this change make your LLM app worse for real users, and where?

    Import production traces, pin a suite, and run it against the change.

    \b
    Exit codes: 0 pass, 1 regression, 2 wrong usage or input, 3 inconclusive, 4 could not finish.
    """


@main.command()
def demo() -> None:
    """Run a demo on a simulated agent. It needs no API key, server or set-up."""
    from tracepin_console.demo.show import show

    show()


for module in (traces, serving, suites, running, blame, drift, compare, history, project, judge, cluster):
    for command in module.COMMANDS:
        main.add_command(command)
