"""Damaged input may be refused. It may not crash, nor be stored in a form that cannot be read back."""

import gzip
import json
import os
import random
from pathlib import Path

from tests.support.spans import PRODUCERS, loop_from
from tracepin.traces.formats import exported, read_trace
from tracepin.traces.redaction import Redactor

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "40"))
JUNK = [None, True, -1, 1e300, 2**70, "", "x", "\ud83d\x00", '{"a', "[[", "tool", [], [None], [[]], [{}], {}, {"@": 9}]
JUNK += [{"type": []}, [{"type": "text"}], [{"role": "tool"}], {"role": "assistant"}, {"stringValue": {}}]


def damaged(value, rng):
    """With one value replaced or left out, also inside JSON that is held as text."""
    if isinstance(value, str) and value.startswith(('{"', "[{")) and value.endswith(("}", "]")):
        return json.dumps(damaged(json.loads(value), rng))
    if not value or not isinstance(value, dict | list) or rng.random() < 0.03:
        return rng.choice(JUNK)
    copy, keys = value.copy(), list(value) if isinstance(value, dict) else range(len(value))
    [key] = rng.choices(keys, [len(str(value[key])) for key in keys])
    if rng.random() < 0.03:
        del copy[key]
    else:
        copy[key] = damaged(value[key], rng)
    return copy


def test_damaged_records_never_crash(sqlite_store):
    rng, records = random.Random(5), []
    for producer in PRODUCERS:
        for _ in range(ROUNDS):
            own = f"{rng.getrandbits(128):032x}"
            text = json.dumps(damaged(loop_from(producer), rng))
            for shared in (f"{1:032x}", "t", "1", "AAAAAAAAAAAAAAAAAAAAAQ=="):
                for key in ("traceId", "trace_id", "traceID"):
                    text = text.replace(f'"{key}": "{shared}"', f'"{key}": "{own}"')
            records += loop if isinstance(loop := json.loads(text), list) else [loop]
    traces = sqlite_store.add(*records, redactor=Redactor(b"secret"))
    assert len(traces) > len(PRODUCERS) * ROUNDS / 2
    assert all(read_trace(json.loads(exported.write(trace))).calls == trace.calls for trace in traces)


def test_damaged_protobuf_never_crashes(sqlite_store, tmp_path):
    rng = random.Random(5)
    for fixture in sorted((Path(__file__).parent / "fixtures").glob("otel-*")):
        for _ in range(ROUNDS // 2):
            data = bytearray(gzip.decompress(fixture.read_bytes()))
            data[rng.randrange(rng.choice([40, len(data)]))] = rng.randrange(256)
            (path := tmp_path / "damaged.pb").write_bytes(data)
            sqlite_store.add_files(path)
    assert sqlite_store.faults
    assert sqlite_store.traces()
