"""Results so far in; the next round or the verdict out. Pure. `gate.py` is the place to start."""
