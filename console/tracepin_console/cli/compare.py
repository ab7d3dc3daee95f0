"""Compare two sets of recordings, with no replay."""

import click

COMMANDS: tuple[click.Command, ...] = ()
