"""From a run's course to its report. `building.py` is the place to start."""
