"""Split the difference between two prompts into edits, any of which can be made without the others. Pure."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from tracepin.model.blame import BlamedEdit
from tracepin.model.templates import LOGIC

# Each of these matches the space between two passages. A line that only goes on with a sentence is no new passage.
PARAGRAPHS = re.compile(r"\n\s*\n")
LINES = re.compile(r"(?<=[.!?:])\n|\n(?![ \t]*[a-z])")
SENTENCES = re.compile(r"(?<=[.!?])\s+(?=[A-Z])")
MIN_LIKENESS = 0.4  # Below this, a removed line and an added one are two edits, and not one rewording.


class Passage(NamedTuple):
    text: str
    space: str  # what comes before it
    line: int


class Step(NamedTuple):
    """A passage that was kept, reworded, added or removed."""

    old: Passage | None
    new: Passage | None


def passages(text: str, separator: re.Pattern[str]) -> list[Passage]:
    cuts = [0, *(match.start() for match in separator.finditer(text)), len(text)]
    found, end = [], 0
    for piece in (text[start:stop].strip() for start, stop in pairwise(cuts)):
        if piece:
            start = text.index(piece, end)
            found.append(Passage(piece, text[end:start], 1 + text.count("\n", 0, start)))
            end = start + len(piece)
    return found


class TextEdits:
    """The edits that turn one text into another. `name` is what reports call the text."""

    def __init__(self, name: str, old: str, new: str, separator: re.Pattern[str] = LINES) -> None:
        self._name, self._new = name, new
        self._steps = list(_aligned(passages(old, separator), passages(new, separator)))
        self._groups = _grouped(self._steps)
        self.edits = [self._described([self._steps[number] for number in group]) for group in self._groups]

    @classmethod
    def finest(cls, name: str, old: str, new: str) -> "TextEdits":
        """Split by lines, or by sentences if that leaves only one edit, as in a prompt that is one long line."""
        by_line = cls(name, old, new)
        if len(by_line.edits) != 1:
            return by_line
        by_sentence = cls(name, old, new, re.compile(f"{LINES.pattern}|{SENTENCES.pattern}"))
        return by_sentence if len(by_sentence.edits) > 1 else by_line

    def text_with(self, chosen: Collection[int]) -> str:
        """Give the old text with only some of the edits made."""
        if len(chosen) == len(self.edits):
            return self._new
        made = {number for edit in chosen for number in self._groups[edit]}
        kept = (step.new if number in made else step.old for number, step in enumerate(self._steps))
        return "".join((each.space or "\n") + each.text for each in kept if each).strip()

    def _described(self, steps: list[Step]) -> BlamedEdit:
        old, new = [step.old for step in steps if step.old], [step.new for step in steps if step.new]
        is_old = not new and bool(self._new)
        place = f"line {(new or old)[0].line} of the {'old ' * is_old}{self._name}"
        removed, added = ("\n".join(each.text for each in side) for side in (old, new))
        return BlamedEdit(removed, added, "unknown", f"{place} (moved)" if removed == added else place)


def _aligned(old: list[Passage], new: list[Passage]) -> Iterator[Step]:
    matcher = SequenceMatcher(None, [each.text for each in old], [each.text for each in new], autojunk=False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        before, after = old[old_start:old_end], new[new_start:new_end]
        yield from map(Step, before, after) if tag == "equal" else _rewordings(before, after)


def _rewordings(old: list[Passage], new: list[Passage]) -> Iterator[Step]:
    """Pair the two passages that are most alike, and then those before them and those after them."""
    words = {each: set(each.text.lower().split()) for each in (*old, *new)}
    pairs = (
        (2 * len(words[one] & words[other]) / (len(words[one]) + len(words[other])), at_old, at_new)
        for at_old, one in enumerate(old)
        for at_new, other in enumerate(new)
    )
    likeness, at_old, at_new = max(pairs, default=(0, 0, 0))
    if likeness >= MIN_LIKENESS:
        yield from _rewordings(old[:at_old], new[:at_new])
        yield Step(old[at_old], new[at_new])
        yield from _rewordings(old[at_old + 1 :], new[at_new + 1 :])
    elif len(old) == len(new):
        yield from map(Step, old, new)
    else:
        yield from (Step(each, None) for each in old)
        yield from (Step(None, each) for each in new)


def _grouped(steps: list[Step]) -> list[list[int]]:
    """Give each edit's steps. A move is one edit, and so is a template's logic, half of which would not parse."""
    groups: dict[object, list[int]] = defaultdict(list)
    for number, step in enumerate(steps):
        texts = [each.text for each in step if each]
        if len(texts) == 2 and texts[0] == texts[1]:
            continue
        if any(map(LOGIC.search, texts)):
            groups[LOGIC].append(number)
        else:
            groups[texts[0] if len(texts) == 1 else number].append(number)
    return list(groups.values())
