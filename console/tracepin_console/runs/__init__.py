"""The console's side of a run: start it, and drive or follow it to its end. `driving.py` is the place to start."""
