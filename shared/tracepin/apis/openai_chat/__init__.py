"""OpenAI's Chat Completions API, which many other providers serve too. `adapter.py` is the place to start."""
