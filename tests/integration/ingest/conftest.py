import json

import pytest

from tests.support.stored_traces import all_traces
from tracepin.services.import_traces import import_files
from tracepin.store.database import Database


class Store:
    def __init__(self, database, folder):
        self.database, self._path, self.faults = database, folder / "records.jsonl", []

    def add(self, *records, redactor=None):
        self._path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return self.add_files(self._path, redactor=redactor)

    def add_files(self, *places, redactor=None):
        self.imported = import_files(self.database, places, self.faults.append, redactor)
        return self.traces()

    def traces(self):
        with self.database.read() as connection:
            return all_traces(connection)

    def query(self, statement):
        with self.database.write() as connection:
            rows = connection.exec_driver_sql(statement)
            return [tuple(row) for row in rows] if rows.returns_rows else None


@pytest.fixture
def store(database, tmp_path):
    return Store(database, tmp_path)


@pytest.fixture
def sqlite_store(tmp_path):
    with Database(f"sqlite:///{tmp_path}/own.db") as database:
        yield Store(database, tmp_path)
