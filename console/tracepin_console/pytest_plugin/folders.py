"""Where a test's project is."""

from pathlib import Path

import pytest

from tracepin.config.project import FILE_NAME


def project_folder(path: Path, run: pytest.Config) -> Path:
    """The nearest folder with a config: above the test, or else where pytest started. With none, pytest's root."""
    folders = (*path.parents, run.invocation_params.dir)
    return next((folder for folder in folders if (folder / FILE_NAME).is_file()), run.rootpath)
