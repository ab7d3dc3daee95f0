"""Turns replays into a verdict, with no input or output. Start with `gate.py`, and then `paired.py`."""
