"""Starts a run, and drives or follows it to its end. `runner.py` is the place to start."""
