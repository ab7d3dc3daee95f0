import csv
import io
import json
import random
from contextlib import suppress

import pytest

from tests.support.bodies import CHAT_REQUEST, CHAT_RESPONSE, QUESTION, SAID
from tracepin.model.chat import Usage
from tracepin.traces.formats import read_trace
from tracepin.traces.formats.table import looks_like_table, read_rows

CLEAN = (
    'input,output,latency_ms,timestamp,intent\n"Two\nlines; one, ""question""",好 🙂,1840.5,2026-12-24 09:30,status\n'
)
CELL = '"Two\nlines; one, ""question"""'


def rows(text):
    return list(read_rows(io.StringIO(text, newline="")))


def as_csv(*lines):
    csv.writer(text := io.StringIO()).writerows(lines)
    return text.getvalue()


def test_a_row_is_a_trace_and_its_other_columns_are_metadata():
    [(line, record)] = rows(CLEAN)
    trace = read_trace(record)
    assert trace.calls[0].request["messages"] == [{"role": "user", "content": 'Two\nlines; one, "question"'}]
    assert (line, trace.calls[0].response["content"], trace.latency_ms) == (2, "好 🙂", 1840.5)
    assert (trace.metadata, trace.started_at.isoformat()) == ({"intent": "status"}, "2026-12-24T09:30:00+00:00")


@pytest.mark.parametrize(
    "saved",
    [
        "sep=;\r\nQuestion;Answer;Latency (ms);Date;Intent\r\n"
        f"{CELL};好 🙂;1.840,5;24.12.2026 09:30;status\r\n;;;;\r\n",
        "Support log,,,,\n\nprompt,response,latencyMs,created_at,intent,\n"
        f'{CELL},好 🙂,"1,840.5",12/24/26 9:30 AM,status,\n',
        f"intent\tinput\toutput\tlatency_ms\ttimestamp\nstatus\t{CELL}\t好 🙂\t1 840,5\t24 Dec 2026 09:30",
    ],
)
def test_a_file_as_a_spreadsheet_saves_it_reads_like_a_clean_one(saved):
    assert looks_like_table(saved.splitlines()[0])
    assert [read_trace(record) for _, record in rows(saved)] == [read_trace(rows(CLEAN)[0][1])]


@pytest.mark.parametrize(
    ("text", "line", "problem"),
    [
        ("input,output,date\na,b,01/02/2026", 2, "day first or month first"),
        ("input;output;latency_ms\na;b;1.840", 2, "decimal or thousands"),
        ("prompt,question,output\na,b,c", 1, "'prompt' and 'question'"),
        ('input,output\n"a\nb",c\nHello, there,b', 4, "3 cells under 2 columns"),
        ('input,output\n"a,b\nc,d', 2, "check its quotes"),
        ("input,output\na,", 2, "no output"),
        ("input,output\ncaf\udce9,b", 2, "not UTF-8"),
        ("messages,id\n[{'role': 'user'}],1", 2, "not a JSON list"),
        ("a,b\nc,d", 1, "there is no header row"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_line(text, line, problem):
    found_line, found = rows(text)[-1]
    assert found_line == line
    assert problem in found


def test_cells_may_hold_messages_or_whole_bodies():
    talk = as_csv(["messages", "prompt_tokens", "completion_tokens"], [json.dumps([QUESTION, SAID]), "1,200", 9])
    log = as_csv(["request", "response"], [json.dumps(CHAT_REQUEST), json.dumps(CHAT_RESPONSE)])
    traces = [read_trace(rows(text)[0][1]) for text in (talk, log)]
    assert [trace.calls[0].response for trace in traces] == [SAID, SAID]
    assert traces[0].usage == Usage(1200, 9)


@pytest.mark.parametrize("line", ['{"input": 1, "output": 2}', "[", 'ages": [1, 2]}', "not json", "# Monday, late\n{}"])
def test_json_is_no_table_even_when_broken(line):
    assert not looks_like_table(line)


def test_a_header_is_found_under_a_bare_title():
    assert looks_like_table(f"Support log\n\n{CLEAN}")


def test_a_damaged_file_gives_records_or_problems():
    rng = random.Random(0)
    for _ in range(1500):
        place = rng.randrange(len(CLEAN))
        text = (
            CLEAN[:place]
            + rng.choice(['"', ",", "\r", "\n", "\0", "9" * 30, "[", ""])
            + CLEAN[place + rng.randrange(3) :]
        )
        for _, row in rows(text):
            with suppress(ValueError):
                assert isinstance(row, str) or read_trace(row).calls
