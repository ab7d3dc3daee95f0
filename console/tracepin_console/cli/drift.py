"""Check that production's model still behaves as it did."""

import click

COMMANDS: tuple[click.Command, ...] = ()
