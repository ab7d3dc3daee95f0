"""Look after the judge."""

import click

COMMANDS: tuple[click.Command, ...] = ()
