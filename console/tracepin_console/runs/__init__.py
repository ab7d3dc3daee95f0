"""The console's side of a run: start it, and drive or follow it to its end. `local_runner.py` is the place to start."""
