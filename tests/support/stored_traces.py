"""What a test's database holds."""

from tracepin.store import dataset, traces


def all_traces(connection):
    ids = [trace_id for trace_id, _ in dataset.summaries(connection, None, None, with_gaps=False)]
    return list(traces.load(connection, sorted(ids)))
