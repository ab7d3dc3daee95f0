"""Anthropic's Messages API. `adapter.py` is the place to start."""
