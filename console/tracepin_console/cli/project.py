"""Start a project, and check its prompts."""

import sys
from pathlib import Path

import click

from tracepin.errors import Exit
from tracepin_console.cli.options import COUNT


@click.command()
def init() -> None:
    """Set up a project. This writes a config, an example prompt with cases, and schemas for your editor.

    Your own files are never overwritten. Run it again after an upgrade to update the schemas.
    """
    from tracepin_console.starter.writing import start_project

    for line in start_project():
        click.echo(line)


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH]...")
@click.option("--max-tokens", type=COUNT, help="Report any request whose estimated size is over this many tokens.")
def lint(paths: tuple[Path, ...], max_tokens: int | None) -> None:
    """Check prompts, tools and case files for mistakes. This needs no model call or API key.

    A PATH is a case file, a prompt, a JSON file of tools or a folder. With none, it checks every *.cases.yaml below
    this folder, and what the config names. Exit 1 means an error; warnings alone give 0.
    """
    from tracepin.text import counted
    from tracepin_console.lint import project

    problems = project.lint(paths, max_tokens)
    for line in problems.lines():
        click.echo(line)
    checked = f"{counted(len(problems.files), 'file')} and {counted(problems.cases, 'case')}"
    click.echo(f"Checked {checked}: {counted(problems.errors, 'error')}, {counted(problems.warnings, 'warning')}.")
    sys.exit(Exit.REGRESSION if problems.errors else Exit.PASS)


COMMANDS = (init, lint)
