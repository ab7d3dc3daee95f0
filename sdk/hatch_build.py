"""Take the SDK's modules from `shared/tracepin` at build time, so that the repository holds each of them once."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "tracepin_sdk/tracepin"


class SharedModules(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        if version == "editable":  # The modules are copied even then, and their loader has to lie beside them.
            build_data["force_include"][str(root / "tracepin.py")] = "tracepin.py"
        if (root / PACKAGE).is_dir():  # An sdist already holds them.
            return
        shared = root.parent / "shared/tracepin"
        if not shared.is_dir():
            raise FileNotFoundError(f"{shared} is missing; build the SDK in a whole clone, or from its sdist")
        for part in self.config["parts"]:
            build_data["force_include"][str(shared / part)] = f"{PACKAGE}/{part}"
