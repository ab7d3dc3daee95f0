"""Turns a request and the config into a run's spec. `spec.py` is the place to start."""
