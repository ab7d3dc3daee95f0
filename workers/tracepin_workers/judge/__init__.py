"""Decide how replays compare: `scoring.py` says what to ask, and `client.py` asks the judge."""
