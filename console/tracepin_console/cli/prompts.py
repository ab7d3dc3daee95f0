"""Start a project, and check its prompts."""

import click

COMMANDS: tuple[click.Command, ...] = ()
