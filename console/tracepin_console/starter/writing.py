"""Write the starter files into the working directory."""

import json
import os
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from tracepin.config.project import FILE_NAME
from tracepin.errors import UsageError
from tracepin_console.starter.schemas import cases_schema, config_schema

SCHEMA_FOLDER = Path("tracepin-schemas")
SCHEMAS = {"config.json": config_schema, "cases.json": cases_schema}
EXAMPLE = ("example.cases.yaml", "example.prompt.txt")  # of no use without each other


def start_project() -> Iterator[str]:
    """Write the starter files, and give lines on what was done and what to do next. A deleted example stays deleted."""
    try:
        if all((SCHEMA_FOLDER / name).exists() for name in SCHEMAS):
            _write_schemas()
            yield f"Renewed the schemas in {SCHEMA_FOLDER}/. For the starter files too, delete that folder first."
        else:
            yield from _first_time()
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}; move it, or use another folder") from None


def _first_time() -> Iterator[str]:
    if os.path.lexists(FILE_NAME):
        link = _starter(FILE_NAME).decode().partition("\n")[0]
        yield f"Kept your {FILE_NAME}. For completion in an editor, start it with:\n  {link}"
    else:
        yield _copy(FILE_NAME)
    if taken := [name for name in EXAMPLE if os.path.lexists(name)]:
        yield f"Kept your {' and '.join(taken)}, and wrote no example."
    else:
        yield from map(_copy, EXAMPLE)
    _write_schemas()
    yield f"Wrote {SCHEMA_FOLDER}/, which gives editors completion. Commit it with the rest."
    yield "\nNext:\n  tracepin lint"
    if not taken:
        yield f"  export OPENAI_API_KEY=...\n  tracepin run {EXAMPLE[0]}"


def _starter(name: str) -> bytes:
    return files("tracepin_console.starter").joinpath(name).read_bytes()


def _copy(name: str) -> str:
    with Path(name).open("xb") as file:
        file.write(_starter(name))
    return f"Wrote {name}"


def _write_schemas() -> None:
    SCHEMA_FOLDER.mkdir(exist_ok=True)
    for name, schema in SCHEMAS.items():
        (SCHEMA_FOLDER / name).write_text(json.dumps(schema(), indent=2) + "\n", encoding="utf-8")
