"""Give `import tracepin` the full package if it is installed, and otherwise the SDK's copy in `tracepin_sdk/`.

Installers let two distributions overwrite and delete each other's files, so the SDK keeps out of `tracepin/`.
Python prefers that folder to this file, which is therefore not even loaded beside an ordinary full install.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType


def _load_package() -> ModuleType:
    own_folder = str(Path(__file__).with_name("tracepin_sdk"))
    other_folders = [folder for folder in sys.path if folder != own_folder]  # An editable install is among these.
    for folder in [*other_folders, own_folder]:
        spec = PathFinder.find_spec("tracepin", [folder])
        if spec and spec.loader and spec.submodule_search_locations:
            package = module_from_spec(spec)
            spec.loader.exec_module(package)
            return package
    raise ImportError(f"{own_folder} is missing; install tracepin's SDK again")


# This module becomes the package. Replacing it in sys.modules would fail a thread that is waiting for this import.
globals().update(vars(_load_package()))
