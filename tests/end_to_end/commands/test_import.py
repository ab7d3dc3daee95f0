import gzip
import json

import pytest

from tests.support.chats import calls, chat, user


def test_a_folder_gives_its_plain_gzip_and_array_files_once(project):
    logs = project.folder / "logs"
    (logs / "march").mkdir(parents=True)
    (logs / "a.jsonl").write_text(json.dumps(chat(id="a")))
    (logs / "march/b.jsonl.gz").write_bytes(gzip.compress(json.dumps(chat(id="b")).encode()))
    (logs / "c.json").write_text(json.dumps([chat(id="c"), chat(user(), calls("ship"), id="d")], indent=2))
    for stray in ("README.md", "._a.jsonl"):
        (logs / stray).write_text("not a trace")

    said = project.tracepin("import", "logs").output
    assert said == (
        "Imported 4 traces; 1 with gaps that prevent a replay (for example, the tool ship is called but not defined).\n"
    )

    export = project.tracepin("traces", "export").output
    assert [json.loads(line)["id"] for line in export.splitlines()] == list("abcd")
    (logs / "export.jsonl").write_text(export)
    assert project.tracepin("import", "logs").output.startswith("Imported 0 traces; 8 already stored")


def test_bad_records_are_named_and_counted_and_lose_no_other(project):
    lines = [json.dumps(chat(id="a")), '{"id": "cut', "[1, 2]", '{"messages": 5}', json.dumps(chat(id="b"))]
    (project.folder / "log.jsonl").write_text("\n".join(lines))

    *faults, summary = project.tracepin("import", "log.jsonl", expect=2).output.splitlines()

    assert [fault.partition(":")[0] for fault in faults] == [f"log.jsonl, line {line}" for line in (2, 3, 4)]
    assert summary == "Imported 2 traces; skipped 3 bad records."
    assert "2 already stored" in project.tracepin("import", "log.jsonl", "--skip-bad").output


def test_a_file_of_nothing_but_bad_records_fails_briefly_even_when_they_may_be_skipped(project):
    project.write_traces([{"messages": 5}] * 50)
    *faults, summary = project.tracepin("import", "traces.jsonl", "--skip-bad", expect=2).output.splitlines()
    assert (len(faults), summary) == (10, "Imported 0 traces; skipped 50 bad records.")


@pytest.mark.parametrize(
    ("path", "said"), [("absent", "does not exist"), ("bare", "holds no"), ("traces.jsonl", "there are no records")]
)
def test_a_path_with_nothing_to_import_is_one_line(project, path, said):
    (project.folder / "bare").mkdir()
    project.write_traces([])
    [line] = project.tracepin("import", path, expect=2).output.splitlines()
    assert said in line
    assert path in line


@pytest.mark.parametrize("filler", [b"x", b"["])
def test_a_gzip_bomb_is_refused_under_a_memory_cap(project, filler):
    member = gzip.compress(filler * 2**24)
    (project.folder / "bomb.jsonl.gz").write_bytes(gzip.compress(b'{"messages": ') + member * 256)  # 4 GiB
    capped = 'ulimit -d 600000; exec "$0" -m tracepin_console import bomb.jsonl.gz'
    ended = project.spawn(["bash", "-c", capped, project.python]).wait()
    assert (ended.code, "the limit" in ended.output) == (2, True)
