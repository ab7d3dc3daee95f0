"""Carry the baseline scores of a job's SQLite database to the next job, and nothing else of it."""

from tracepin import codec
from tracepin.errors import OperationalError
from tracepin.store import baselines
from tracepin.store.baselines import Carried
from tracepin.store.database import Database
from tracepin_console.github import workflow
from tracepin_console.github.gate import GateInputs


def restore(gate: GateInputs, database: Database) -> None:
    if not gate.cache_file.exists():
        return
    try:
        carried = codec.decode(gate.cache_file.read_bytes(), Carried)
    except ValueError:
        workflow.annotate("notice", "tracepin", "The baseline cache cannot be read, so this run makes a new one.")
    else:
        baselines.add(database, carried)


def save(gate: GateInputs, database: Database) -> str:
    """Write the cache file, and give the key to keep it under. Give an empty key if there is nothing new to keep."""
    try:
        with database.read() as connection:
            carried = baselines.of_latest_run(connection)
        content = codec.encode(carried)
        if not carried or (gate.cache_file.exists() and gate.cache_file.read_bytes() == content):
            return ""
        gate.cache_file.write_bytes(content)
    except (OSError, OperationalError) as error:  # the verdict stands without it
        workflow.annotate("warning", "tracepin: The baseline cache was not kept", str(error))
        return ""
    return gate.cache_prefix + codec.digest(content)
