"""Numbers on the command line. Their bounds show in an error, and stay out of the help."""

from typing import Any

import click


class Bounded(click.ParamType[Any]):
    def __init__(self, name: str, within: click.IntRange | click.FloatRange) -> None:
        self.name, self._within = name, within

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return self._within.convert(value, param, ctx)


COUNT = Bounded("n", click.IntRange(1, 2**31 - 1))
PORT = Bounded("port", click.IntRange(1, 65535))
DAYS = Bounded("days", click.FloatRange(0, 36_500, min_open=True))
SECONDS = Bounded("seconds", click.FloatRange(0, min_open=True))
SHARE = Bounded("share", click.FloatRange(0, 1, min_open=True))
DOLLARS = Bounded("usd", click.FloatRange(0, 1e9, min_open=True))
