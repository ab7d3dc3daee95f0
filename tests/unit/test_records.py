import gzip
import json

import pytest

from tests.support.chats import chat, says, user
from tracepin.traces import records
from tracepin.traces.records import Record, read_records
from tracepin.traces.sources import find_sources

CHATS = [chat(user(f"Café\u2028你好 [{n}]"), says(), id=f"t{n}") for n in range(3)]
LINES = [json.dumps(record, ensure_ascii=False) for record in CHATS]
INDENTED = [json.dumps(record, ensure_ascii=False, indent=2) for record in CHATS]
LAYOUTS = {
    "lines": "\n".join(LINES),
    "lines with blanks and CRLF": "\r\n" + "\r\n\r\n".join(LINES) + "\r\n",
    "an array on one line": f"[{','.join(LINES)}]",
    "an array of lines": "[" + ",\n".join(LINES) + "]\n",
    "an indented array": json.dumps(CHATS, ensure_ascii=False, indent=4),
    "an array with joined braces": f"[ {', '.join(INDENTED)} ]",
    "indented objects": "\n".join(INDENTED),
}


@pytest.fixture
def read(tmp_path):
    def read(data):
        """The values, and the faults as `LINE: PROBLEM`."""
        (path := tmp_path / "log").write_bytes(data.encode() if isinstance(data, str) else data)
        found = list(read_records(*find_sources([path])))
        faults = [f"{each.line}: {each.problem}" for each in found if not isinstance(each, Record)]
        return [each.value for each in found if isinstance(each, Record)], faults

    return read


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_log_reads_the_same_however_it_was_saved(read, layout, encoding):
    data = LAYOUTS[layout].encode(encoding)
    assert read(data) == read(gzip.compress(data)) == (CHATS, [])


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "an array on one line"])
@pytest.mark.parametrize(("damage", "said"), [(b"t1", "not valid JSON"), (b'"caf\xe9"', "the text is not UTF-8")])
def test_a_bad_record_is_named_and_loses_no_other(read, layout, damage, said):
    text = LAYOUTS[layout]
    values, [fault] = read(text.encode().replace(b'"t1"', damage))
    line = text[: text.index('"t1"')].count("\n") + 1
    assert values == [CHATS[0], CHATS[2]]
    assert fault.startswith((f"{line}: {said}", f"{line - 1}: the text is not UTF-8"))


@pytest.mark.parametrize("first", [LINES[0][:40], "{", "[" * 10**5 + "]"], ids=["cut", "brace", "deep"])
def test_a_bad_first_line_loses_no_other(read, first):
    values, faults = read("\n".join([first, *LINES]))
    assert (values, len(faults)) == (CHATS, 1)


@pytest.mark.parametrize(
    ("rest", "said"), [(",\n", "the array is cut short"), ("," + LINES[1][:40], "nothing after it was read")]
)
def test_a_cut_array_keeps_its_whole_records_and_says_so(read, rest, said):
    values, [fault] = read("[" + LINES[0] + rest)
    assert values == CHATS[:1]
    assert said in fault


def test_cut_gzip_keeps_the_lines_before_the_cut(read):
    whole = [{"n": n} for n in range(5000)]
    data = gzip.compress("\n".join(map(json.dumps, whole)).encode())
    values, [fault] = read(data[: len(data) // 2])
    assert values
    assert values == whole[: len(values)]
    assert fault.startswith(f"{len(values) + 1}: the gzip data is cut short")


def test_the_size_limit_is_for_a_record_or_for_objects_spread_over_lines(read, monkeypatch):
    monkeypatch.setattr(records, "MAX_RECORD_CHARS", 2 * len(LINES[0]))
    assert read(LAYOUTS["lines"]) == read(LAYOUTS["an array of lines"]) == (CHATS, [])
    assert read(LAYOUTS["indented objects"]) == ([], [f"1: {records.TOO_LARGE}"])
    values, [fault] = read(f"[{LINES[0]},\n{json.dumps({'text': 'x' * 10_000})},\n{LINES[1]}]")
    assert values == CHATS[:1]
    assert fault.startswith(f"2: {records.RECORD_TOO_LARGE}")


@pytest.fixture
def large_array(monkeypatch):
    """Records that are over the size limit together."""
    monkeypatch.setattr(records, "MAX_RECORD_CHARS", 2**17)
    return [chat(user("cut \ud83d…"), says(), id=f"t{n}", temperature=0.7, seed=2**70) for n in range(1000)]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_array_over_the_limit_is_streamed(read, large_array, indent, encoding):
    text = json.dumps(large_array, indent=indent).replace("\n", "\r\n")
    assert read(text.encode(encoding)) == (large_array, [])


@pytest.mark.parametrize(
    ("damage", "said", "kept"),
    [(b"t900", "not valid JSON", 900), (b'"caf\xe9"', "not UTF-8", 900), (b"[" * 300 + b"]" * 300, "too deeply", 999)],
    ids=["syntax", "encoding", "depth"],
)
def test_a_fault_in_a_streamed_array_is_named_by_its_line(read, large_array, damage, said, kept):
    text = "[" + ",\n".join(map(json.dumps, large_array)) + "]"
    values, [fault] = read(text.encode().replace(b'"t900"', damage))
    assert (len(values), fault.partition(":")[0]) == (kept, "901")
    assert said in fault


def test_a_streamed_array_that_is_cut_says_so(read, large_array):
    values, [fault] = read(json.dumps(large_array)[:-1])
    assert values == large_array
    assert "cut short" in fault
