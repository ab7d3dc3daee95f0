"""Groups failing cases by what went wrong. `diagnosis.py` reads one case, and `grouping.py` groups them."""
