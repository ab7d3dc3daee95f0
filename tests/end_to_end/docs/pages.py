"""The manual's pages, their fenced blocks, and the commands in those."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

TOP = Path(__file__).parents[3]
PAGES = sorted([*TOP.glob("*.md"), *TOP.glob("docs/*.md"), TOP / "examples/README.md"])
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
CONTINUED = re.compile(r"\\\n\s*|(?<=\|\|)\n")


class Block(NamedTuple):
    language: str
    text: str

    @property
    def commands(self):
        return [line for line in CONTINUED.sub(" ", self.text).splitlines() if line.strip() and line[0] != "#"]

    @property
    def file_name(self):
        """A block that opens with `# NAME.yaml` or `# NAME.py` is that whole file."""
        found = re.match(r"# (\S+\.(?:yaml|py))\n", self.text)
        return found[1] if found and self.language in ("yaml", "python") else None


def read(name):
    return (TOP / name).read_text("utf-8")


def name_of(page):
    return page.relative_to(TOP).as_posix()


def blocks(page, chapter=None):
    """Those of the whole page, or of what stands under one of its second-level headings."""
    text = read(page).split(f"\n## {chapter}\n")[1].split("\n## ")[0] if chapter else read(page)
    return [Block(language, textwrap.dedent(inner)) for _, language, inner in FENCED.findall(text)]


def prose(page):
    return FENCED.sub("", read(page))


def section(page, heading):
    """Up to the next heading of any level."""
    return re.split(r"^#+ ", re.split(rf"^#+ {heading}\n", prose(page), flags=re.MULTILINE)[1], flags=re.MULTILINE)[0]


def rows(text):
    """The cells of each table row that starts with code."""
    return [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| `")]


def code_in(text):
    return re.findall(r"`([^`]+)`", text)
