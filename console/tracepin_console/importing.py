"""Import traces into a project, for the command and the Python API alike."""

from collections.abc import Callable, Sequence

from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.services.import_traces import Imported, import_files
from tracepin.services.redactor import installed_redactor
from tracepin.store.database import Database


def import_traces(
    config: Config, database: Database, paths: Sequence[str], on_bad_record: Callable[[str], None]
) -> Imported:
    """Redact and store the traces at these paths. Raise UsageError if they hold no record at all."""
    with database.write() as connection:
        redactor = installed_redactor(config, connection)
    imported = import_files(database, paths, on_bad_record, redactor)
    if imported.spans and not (imported.stored or imported.skipped):
        raise UsageError(
            f"none of the {imported.spans:,} spans is a model call in a convention that tracepin reads; "
            "trace the LLM client with OpenTelemetry's GenAI conventions, OpenInference or OpenLLMetry"
        )
    if not (imported.stored or imported.skipped):
        raise UsageError(f"there are no records in {', '.join(paths)}; check that the export finished")
    return imported
