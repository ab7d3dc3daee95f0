import subprocess
import sys
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from tracepin.errors import UsageError
from tracepin.store import migrations, staging, tables
from tracepin.store.database import REVISION, Database

OPEN_ON_CUE = """
import sys
import tracepin.store.migrations
from tracepin.store.database import Database
print("ready", flush=True)
sys.stdin.read()
Database(sys.argv[1])
"""


def test_the_migrated_schema_is_the_one_that_the_tables_describe(database):
    assert staging.sighting_groups.metadata is tables.metadata
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_the_revision_that_skips_migration_is_the_head():
    assert ScriptDirectory(str(Path(migrations.__file__).parent)).get_heads() == [REVISION]


def test_a_database_from_a_newer_version_is_refused(database, database_url):
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(UsageError, match="newer tracepin"):
        Database(database_url)


def test_several_processes_can_be_the_first_to_use_a_database(empty_database_url):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    processes = [subprocess.Popen([sys.executable, "-c", OPEN_ON_CUE, empty_database_url], **pipes) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [(process.stdout.read(), process.wait()) for process in processes] == [(b"", 0)] * 3
