"""Builds a run's report from its state. `build.py` is the place to start."""
