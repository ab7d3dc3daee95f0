"""Print a conversation's messages and tool calls on a terminal."""

from collections.abc import Iterable, Iterator

from rich.console import Console

from tracepin import codec
from tracepin.model.case import ToolSequence
from tracepin.model.chat import INSTRUCTION_ROLES, Message, text_of, tool_calls_of
from tracepin_console.reports.text import in_full, one_line
from tracepin_console.reports.wording import counted

INDENT = "    "
SHOWN_PROMPT_CHARS = 100


def print_section(console: Console, title: str, lines: Iterable[str]) -> None:
    console.print("", one_line(title, "bold"), in_full("\n".join(lines), INDENT), sep="\n", soft_wrap=True)


def message_lines(message: Message) -> Iterator[str]:
    text = text_of(message)
    if message["role"] in INSTRUCTION_ROLES and len(text) > SHOWN_PROMPT_CHARS:
        text = f"{' '.join(text.split())[:SHOWN_PROMPT_CHARS]}… ({counted(len(text), 'character')})"
    if text:
        yield f"{message['role']}: {text}"
    yield from call_lines([tool_calls_of(message)])


def call_lines(sequence: ToolSequence) -> Iterator[str]:
    return (f"calls {call.name}({codec.encode_text(call.arguments)})" for batch in sequence for call in batch)
