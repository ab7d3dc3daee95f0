"""Starts a run, and drives or follows it to its end. `local_runner.py` is the place to start."""
