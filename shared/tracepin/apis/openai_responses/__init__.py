"""OpenAI's Responses API. `adapter.py` is the place to start."""
