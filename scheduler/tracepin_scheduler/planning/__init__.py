"""From a request and the config to a run's spec. `spec.py` is the place to start."""
