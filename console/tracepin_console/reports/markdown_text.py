"""Put users' text into Markdown so that it is never read as markup.

GitHub finds mentions, references, emoji and math after it has undone backslashes and entities, so no escape stops
them. It looks for none of them in code.
"""

import re
from collections.abc import Iterable, Sequence

from tracepin.codec import as_name
from tracepin_console.reports.wording import clipped

WORD = re.compile(r"(?P<before>\(?)(?:`(?P<quoted>[^`]+)`|(?P<word>\S+?))(?P<after>[.,;:)]*)(?!\S)")
LETTERS = r"[A-Za-z0-9\x80-\U0010ffff]+"
HARMLESS = re.compile(rf"{LETTERS}(?:(?:[-'/,]|(?<=\d)\.(?=\d)){LETTERS})*%?")
REFERENCE = re.compile(r"(?i:gh-\d|www)|[A-Z]-\d|[0-9a-fA-F]{7}")  # an issue, an address, a ticket or a commit
LIST_NUMBER = re.compile(r"^(\d+)([.)])(?!\S)")


def code(text: str, max_chars: int) -> str:
    return _span(clipped(text, max_chars))


def prose(text: str, max_chars: int) -> str:
    """Give a sentence in which each word that could be read as markup, a link or a mention is set as code."""

    def written(found: re.Match[str]) -> str:
        word = found["word"]
        if word and HARMLESS.fullmatch(word) and not REFERENCE.search(word):
            return found[0]
        return found["before"] + _span(word or found["quoted"]) + found["after"]

    return LIST_NUMBER.sub(r"\1\\\2", WORD.sub(written, clipped(text, max_chars)))


def code_block(lines: Iterable[str], language: str) -> str:
    shown = [as_name(line) for line in lines]
    fence = _fence("\n".join(shown), least=3)
    return "\n".join((fence + language, *shown, fence))


def table(columns: Sequence[str], rows: Iterable[Sequence[str]], numbers: Sequence[str] = ()) -> str:
    """Make a table of cells that are Markdown already. Bars are escaped, since one ends a cell even inside code."""
    rule = ["--:" if column in numbers else "---" for column in columns]
    escaped = ([cell.replace("|", r"\|") for cell in row] for row in (columns, rule, *rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in escaped)


def folded(summary: str, body: str) -> str:
    """Make a collapsed section. `summary` is HTML, so it must hold none of the users' text."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _span(line: str) -> str:
    fence = _fence(line, least=1)
    gap = " " if "`" in line or not line else ""
    return f"{fence}{gap}{line}{gap}{fence}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
