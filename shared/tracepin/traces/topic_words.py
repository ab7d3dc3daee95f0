"""Find the words that may describe a topic. They reach reports and suite files, so none may be a name or an id."""

import re
from collections import Counter
from collections.abc import Iterator

from tracepin.model.chat import INSTRUCTION_ROLES, text_of, tool_calls_of
from tracepin.model.strata import flattened
from tracepin.model.trace import Trace
from tracepin.traces.topics import WORD, stem, tool_words

READ_CHARS = 1500  # of each text
MAX_CAPITALISED_SHARE = 0.3
CAPITALISED = re.compile(r"(?<=[a-z,] )[A-ZÀ-ÞА-Я][^\W\d_]{2,20}")  # inside a sentence
INTRODUCED = re.compile(r"(?:name|id|user|account|login|handle|password|code)(?: is|:) ['\"`*]*(\w+)", re.IGNORECASE)


class CommonWords:
    """Collects the words that the app itself writes in lower case: in its answers, its prompt or its tools.

    A model capitalises a name even where the user does not. It may repeat a login as it is, so a word that is ever
    introduced as one, or is the whole of an argument or of a metadata value, does not count.
    """

    def __init__(self) -> None:
        self._plain: Counter[str] = Counter()
        self._capitalised: Counter[str] = Counter()
        self._values: set[str] = set()
        self._in_tool_names: set[str] = set()
        self._texts_read: set[int] = set()

    def read(self, trace: Trace) -> None:
        for text in _written_by_app(trace):
            if hash(text) not in self._texts_read:
                self._texts_read.add(hash(text))
                self._plain.update(filter(str.islower, WORD.findall(text, 0, READ_CHARS)))
                self._capitalised.update(map(str.lower, CAPITALISED.findall(text, 0, READ_CHARS)))
        for message in trace.calls[-1].request["messages"]:
            if message["role"] != "tool":
                self._values.update(map(str.lower, INTRODUCED.findall(text_of(message), 0, READ_CHARS)))
        made = [each for call in trace.calls if call.response for each in tool_calls_of(call.response)]
        self._in_tool_names.update(tool_words(each.name for each in made))
        given = [*(each.arguments for each in made if isinstance(each.arguments, dict)), trace.metadata]
        values = (value for fields in given for _, value in flattened(fields))
        self._values.update(value.lower() for value in values if isinstance(value, str) and value.isalpha())

    def spellings(self) -> dict[str, str]:
        """Give each common word's stem, with its commonest spelling."""
        words = {
            word
            for word, count in self._plain.items()
            if self._capitalised[word] <= MAX_CAPITALISED_SHARE * (count + self._capitalised[word])
        }
        rarest_first = sorted((words - self._values) | self._in_tool_names, key=lambda word: (self._plain[word], word))
        return {stem(word): word for word in rarest_first}


def _written_by_app(trace: Trace) -> Iterator[str]:
    request = trace.calls[0].request
    yield from (text_of(message) for message in request["messages"] if message["role"] in INSTRUCTION_ROLES)
    yield from (str(tool.get("function", {}).get("description")) for tool in request.get("tools") or ())
    yield from (text_of(call.response) for call in trace.calls[:3] if call.response)
