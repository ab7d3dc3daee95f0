"""Terminal output in which users' text stays text: no markup, control characters or formulas."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tracepin import codec
from tracepin.codec import as_name
from tracepin.model.case import ToolSequence
from tracepin.model.chat import INSTRUCTION_ROLES, Message, text_of, tool_calls_of
from tracepin.text import counted

PIPED_WIDTH = 120
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
INDENT = "    "
SHOWN_PROMPT_CHARS = 100


class _Terminal(Console):
    def on_broken_pipe(self) -> None:
        """Go quiet once the reader has gone, as `head` does. Rich would exit with 1, which here means a regression."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def terminal(*, stderr: bool = False) -> Console:
    console = _Terminal(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, PIPED_WIDTH)
    return console


def one_line(text: str, style: str = "") -> Text:
    return Text(as_name(" ".join(text.split())), style, no_wrap=True, overflow="ellipsis")


def in_full(text: str, indent: str = "") -> Text:
    return Text("\n".join(indent + as_name(line.expandtabs(4)) for line in text.splitlines()))


def table(columns: Iterable[str], rows: Iterable[Iterable[str | Text]], *, numbers: Iterable[str] = ()) -> Table:
    made = Table(box=None, header_style="dim", pad_edge=False)
    for column in columns:
        made.add_column(column, justify="right" if column in numbers else "left", overflow="fold")
    for row in rows:
        made.add_row(*(cell if isinstance(cell, Text) else Text(as_name(cell)) for cell in row))
    return made


def inert(value: Any) -> Any:
    """Give a value in a form that a spreadsheet will not run as a formula."""
    if isinstance(value, dict | list):
        return codec.encode_text(value)
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def print_section(console: Console, title: str, lines: Iterable[str]) -> None:
    console.print("", one_line(title, "bold"), in_full("\n".join(lines), INDENT), sep="\n", soft_wrap=True)


def message_lines(message: Message) -> Iterator[str]:
    text = text_of(message)
    if message["role"] in INSTRUCTION_ROLES and len(text) > SHOWN_PROMPT_CHARS:
        text = f"{' '.join(text.split())[:SHOWN_PROMPT_CHARS]}… ({counted(len(text), 'character')})"
    if text:
        yield f"{message['role']}: {text}"
    yield from call_lines([tool_calls_of(message)])


def call_lines(sequence: ToolSequence, interim_text: Sequence[str] = ()) -> Iterator[str]:
    """Give a line for each call, after any text that was said beside its step."""
    for batch, said in zip_longest(sequence, interim_text):
        if said:
            yield f"says: {said}"
        yield from (f"calls {call.name}({codec.encode_text(call.arguments)})" for call in batch or ())
