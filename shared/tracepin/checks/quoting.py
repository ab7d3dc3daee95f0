"""Conversations and answers as data for the judge, cut to fit. Sizes are bytes of JSON, since tokens follow bytes."""

import json
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import zip_longest
from os.path import commonprefix
from typing import Any

from tracepin import codec
from tracepin.model.chat import Message, text_of

CUT = "[… cut for length …]"
MIN_CHARS, MIN_ITEMS = 40, 3
MIN_ITEM_BYTES = 20
TEXTS_IN_THE_ROOM = 20  # older messages go before any text is cut to less than such a part of the room
ANSWERS_SHARE = 2 / 3
MAX_CONTAINERS = 200  # in a result that is unquoted, so that it cannot be nested too deep to encode


def entry_of(message: Message) -> dict[str, Any]:
    """Give a message as the judge reads it."""
    entry: dict[str, Any] = {"role": message["role"], "text": text_of(message)}
    if calls := message.get("tool_calls"):
        entry["tool_calls"] = [call["function"] for call in calls]
    return entry


def quote(context: dict[str, Any], judged: dict[str, Any], room_bytes: int) -> dict[str, Any]:
    """Cut the judge's data to fit. What is to be judged has the first claim on the room, and context gets the rest."""
    if size(whole := context | judged) <= room_bytes:
        return whole | {"conversation": [_unquoted(entry) for entry in whole["conversation"]]}
    judged = _fitted(judged, max(int(ANSWERS_SHARE * room_bytes), room_bytes - size(context)))
    return {**_fitted(context, room_bytes - size(judged)), **judged}


def _unquoted(entry: dict[str, Any]) -> dict[str, Any]:
    """Give a tool's JSON result as a value, which saves escaping its every quote. One that this would alter is kept."""
    if entry["role"] != "tool" or isinstance(value := codec.unwrapped(entry["text"]), str):
        return entry
    if entry["text"].count("{") + entry["text"].count("[") > MAX_CONTAINERS:
        return entry
    with suppress(ValueError, RecursionError):
        if entry["text"] in (codec.encode_text(value), json.dumps(value, ensure_ascii=False, allow_nan=False)):
            return {"role": "tool", "result": value}
    return entry


def around_the_difference(first: str, second: str, room_bytes: int) -> tuple[str, str]:
    """Shorten two long answers by cutting the start and end that they share, so that their difference stays."""
    if size([first, second]) <= ANSWERS_SHARE * room_bytes:
        return first, second
    head = commonprefix([first, second])  # noqa: RUF071 (these are no paths)
    first, second = first.removeprefix(head), second.removeprefix(head)
    tail = commonprefix([first[::-1], second[::-1]])[::-1]  # noqa: RUF071 (these are no paths)
    before, after = (_fitted(shared, room_bytes // 8) for shared in (head, tail))
    return before + first.removesuffix(tail) + after, before + second.removesuffix(tail) + after


def size(value: Any) -> int:
    return len(codec.encode(value))


def _fitted(value: Any, room_bytes: int) -> Any:
    steps = list(_ever_tighter(room_bytes))
    loosest = bisect_left(steps, True, hi=len(steps) - 1, key=lambda step: size(_cut(value, *step)) <= room_bytes)
    return _cut(value, *steps[loosest])


def _ever_tighter(room_bytes: int) -> Iterator[tuple[int, int]]:
    chars, items = max(MIN_CHARS, room_bytes), max(MIN_ITEMS, room_bytes // MIN_ITEM_BYTES)
    while True:
        yield chars, items
        if items > MIN_ITEMS and chars <= max(MIN_CHARS, room_bytes // TEXTS_IN_THE_ROOM):
            items = items * 3 // 4
        elif chars > MIN_CHARS:
            chars = chars * 3 // 4
        else:
            return


def _cut(value: Any, chars: int, items: int) -> Any:
    match value:
        case str() if len(value) > chars:
            return value[: chars // 2] + CUT + value[-(chars // 2) :]
        case list():
            return [_cut(each, chars, items) for each in _thinned(value, items)]
        case dict():
            return {key: _cut(each, chars, items) for key, each in value.items()}
    return value


def _thinned(items: list[Any], most: int) -> Iterator[Any]:
    """Shorten a list, keeping the instructions, the user's last message and the newest items."""
    if len(items) <= most:
        yield from items
        return
    from_user = (place for place, item in enumerate(items) if isinstance(item, dict) and item.get("role") == "user")
    asked = max(from_user, default=0)
    previous = -1
    for place in sorted({0, asked, *range(len(items) - most + 2, len(items))}):
        if left_out := place - previous - 1:
            yield {"role": "omitted", "text": f"[… {left_out} left out …]"}
        yield items[place]
        previous = place


def instruction_changes(old: list[Message], new: list[Message]) -> dict[str, Any]:
    """Give the lines that an edit of the prompt removed and added, as context for the judge."""
    before, after = _lines_only_in(old, new), _lines_only_in(new, old)
    kept = set(before) & set(after)
    removed, added = ("\n".join(line for line in lines if line not in kept).strip() for lines in (before, after))
    return {"instruction_changes": {"removed": removed, "added": added}} if removed or added else {}


def _lines_only_in(messages: list[Message], others: list[Message]) -> list[str]:
    # A long history is the same in both, counted from its end, so this spares searching for each of its messages.
    from_the_end = zip_longest(reversed(messages), reversed(others))
    unmatched = [one for one, other in from_the_end if one and one != other and one not in others]
    return [line for message in reversed(unmatched) for line in text_of(message).splitlines()]


def tool_definitions(offered: Iterable[dict[str, Any]], called: Collection[str]) -> list[dict[str, Any]]:
    """List tools for the judge. One that neither side called is only named, to save tokens. A later definition wins."""
    functions = {tool["function"]["name"]: tool["function"] for tool in offered if "function" in tool}
    return [function if name in called else {"name": name} for name, function in functions.items()]
