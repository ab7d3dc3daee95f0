import gzip
import json

import pytest

from tracepin.errors import UsageError
from tracepin_console.calibration.pair_files import read_pairs

ROWS = [
    {"input": "Où est mon siège ?", "output_1": "12, côté\nfenêtre", "output_2": "007", "label": 1},
    {"input": "座席は?", "output_1": "", "output_2": "None", "label": "tie"},
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
SHEET = (
    "\ufeffLabelled in May\r\nLabel;Question;Answer A;Answer B\r\n"
    'First better;Où est mon siège ?;"12, côté\r\nfenêtre";007\r\n;;;\r\nequivalent;座席は?;;None\r\n'
)
HEAD = "input,output_1,output_2,label\n"


def read(tmp_path, name, text, recorded=None):
    path = tmp_path / name
    path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return read_pairs(path, recorded)


@pytest.mark.parametrize(
    ("name", "text"),
    [("p.jsonl", LINES), ("p.jsonl.gz", LINES), ("p.json", json.dumps(ROWS)), ("p.CSV", SHEET), ("p.csv.gz", SHEET)],
)
def test_every_format_gives_the_same_pairs(tmp_path, name, text):
    pairs, _ = read(tmp_path, name, text)
    assert [(pair.case.request["messages"][0]["content"], *pair[1:]) for pair in pairs] == [
        ("Où est mon siège ?", "12, côté\nfenêtre", "007", "a_better"),
        ("座席は?", "", "None", "equivalent"),
    ]


def test_a_pair_may_bring_its_conversation_and_system_prompt(tmp_path):
    row = ROWS[0] | {"system": "Be brief.", "messages": [{"role": "assistant", "content": "Hello."}]}
    [pair], _ = read(tmp_path, "p.jsonl", json.dumps(row))
    assert [message["role"] for message in pair.case.request["messages"]] == ["system", "assistant", "user"]


def test_recorded_verdicts_come_from_an_object_or_from_two_columns(tmp_path):
    row = json.dumps(ROWS[0] | {"recorded_judges": {"old-1": {"winner": 2, "winner_swapped": None}}})
    sheet = "input,output_1,output_2,label,old-1 winner,old-1 winner_swapped\nq,x,y,1,2,\n"
    assert read(tmp_path, "p.jsonl", row, "old-1")[1] == read(tmp_path, "p.csv", sheet, "old-1")[1]
    assert read(tmp_path, "p.csv", sheet, "old-1")[1] == [("b_better", None)]
    with pytest.raises(UsageError, match="the others are old-1"):
        read(tmp_path, "p.jsonl", row, "new")


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("p.csv", f"{HEAD}q,x,y,1\nr,x,y,0\n", "line 3: the label '0' is not known"),
        ("p.csv", f"{HEAD}q,x,y,1\nq,x,y,2\n", "repeats the pair on line 2"),
        ("p.csv", f"{HEAD}q,x,y\n", "no label"),
        ("p.csv", f"{HEAD},x,y,1\n", "no input"),
        ("p.csv", f"{HEAD}q,x,y,z,1\n", "5 cells under 4 columns"),
        ("p.csv", f"prompt,{HEAD}p,q,x,y,1\n", "could each be the input"),
        ("p.csv", HEAD, "holds no pairs"),
        ("p.csv", "a,b\n", "there is no header row"),
        ("p.jsonl", LINES + "{cut", "line 3: not valid JSON"),
        ("p.jsonl", "7\n", "not a JSON object"),
        ("p.jsonl", json.dumps(ROWS[0] | {"label": True}), "'True' is not known"),
        ("p.txt", f"{HEAD}q,x,y,1\n", "ends in .csv"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, text, said):
    with pytest.raises(UsageError, match=said):
        read(tmp_path, name, text)
