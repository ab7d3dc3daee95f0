"""Bounded number types for options. The bounds show in an error, and stay out of the help."""

from typing import Any

import click


class BoundedNumber(click.ParamType[Any]):
    def __init__(self, name: str, within: click.IntRange | click.FloatRange) -> None:
        self.name, self._within = name, within

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return self._within.convert(value, param, ctx)


COUNT = BoundedNumber("n", click.IntRange(1, 2**31 - 1))
PORT = BoundedNumber("port", click.IntRange(1, 65535))
DAYS = BoundedNumber("days", click.FloatRange(0, 36_500, min_open=True))
SECONDS = BoundedNumber("seconds", click.FloatRange(0, min_open=True))
SHARE = BoundedNumber("share", click.FloatRange(0, 1, min_open=True))
DOLLARS = BoundedNumber("usd", click.FloatRange(0, 1e9, min_open=True))
