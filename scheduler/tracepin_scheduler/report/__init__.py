"""From a run's state to its report. `build.py` is the place to start."""
