import gzip
import json
from pathlib import Path

import fsspec
import pytest

from tests.support.chats import chat
from tracepin.errors import UsageError
from tracepin.traces import records

SPANS = gzip.decompress((Path(__file__).parent / "fixtures/langfuse-openai.traces.pb.gz").read_bytes())
GOOD = json.dumps(chat()).encode() + b"\n"


def test_object_storage_is_read_like_a_folder(sqlite_store, tmp_path):
    bucket = f"memory://{tmp_path.name}"
    files = {"a/chat.jsonl.gz": gzip.compress(GOOD), "spans.pb": SPANS, "rows.csv": b"input,output\nHi,Hello\n"}
    for name, data in (files | {"notes.txt": b"no"}).items():
        with fsspec.open(f"{bucket}/{name}", "wb") as file:
            file.write(data)
    assert (len(sqlite_store.add_files(bucket)), sqlite_store.faults) == (7, [])
    with pytest.raises(UsageError, match="does not exist"):
        sqlite_store.add_files(f"{bucket}/absent")
    with pytest.raises(UsageError, match="install its fsspec driver"):
        sqlite_store.add_files("unheard-of://bucket")


def test_a_collectors_protobuf_file_keeps_the_batches_before_a_cut(sqlite_store, tmp_path):
    frame = len(SPANS).to_bytes(4) + SPANS
    (path := tmp_path / "spans").write_bytes(frame + frame[:99])
    assert len(sqlite_store.add_files(path)) == 5
    assert sqlite_store.faults == [f"{path}, line 2: the OTLP protobuf is cut short or damaged; export the file again"]


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (lambda: b'{"a":' * 201 + b"1" + b"}" * 201, records.TOO_DEEP),
        (lambda: b"[" + b"[]," * 2_100_000 + b"1]", records.TOO_MANY),
        (lambda: b'"' + b"x" * 2**26 + b'"', records.TOO_LARGE),
    ],
)
def test_a_line_over_a_limit_is_refused_and_loses_no_other(sqlite_store, tmp_path, bad, problem):
    (path := tmp_path / "log").write_bytes(GOOD + bad() + b"\n" + GOOD.replace(b'"t"', b'"u"'))
    assert (len(sqlite_store.add_files(path)), sqlite_store.faults) == (2, [f"{path}, line 2: {problem}"])


def test_protobuf_that_would_swell_in_memory_is_refused(sqlite_store, tmp_path):
    empty_batches = b"\n\0" * 1_100_000
    (path := tmp_path / "spans").write_bytes((len(SPANS) + len(empty_batches)).to_bytes(4) + SPANS + empty_batches)
    assert sqlite_store.add_files(path) == []
    assert "over the limit of 2,000,000 small fields" in sqlite_store.faults[0]


def test_a_gzip_bomb_is_refused(sqlite_store, tmp_path):
    (path := tmp_path / "log").write_bytes(gzip.compress(GOOD) + gzip.compress(b" " * 2**22) * 1000)
    assert (len(sqlite_store.add_files(path)), sqlite_store.faults) == (1, [f"{path}, line 2: {records.INFLATES}"])
