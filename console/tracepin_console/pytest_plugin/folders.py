"""Find the project folder that a test belongs to."""

from pathlib import Path

import pytest

from tracepin.config.project import FILE_NAME


def project_folder(path: Path, run: pytest.Config) -> Path:
    """Give the nearest folder with a config, above the test or where pytest started. With none, give pytest's root."""
    folders = (*path.parents, run.invocation_params.dir)
    return next((folder for folder in folders if (folder / FILE_NAME).is_file()), run.rootpath)
