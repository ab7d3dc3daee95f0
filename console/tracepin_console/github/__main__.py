"""`python -m tracepin_console.github STEP`. Each step takes its inputs from the environment."""

import sys
from importlib import import_module

STEPS = {"prepare": "gate", "run": "running", "publish": "publishing"}

if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in STEPS:
        sys.exit(f"this is run by action.yml, with one of: {', '.join(STEPS)}")
    import_module(f"tracepin_console.github.{STEPS[sys.argv[1]]}").main()
