"""Find the edit that caused a regression."""

import click

COMMANDS: tuple[click.Command, ...] = ()
