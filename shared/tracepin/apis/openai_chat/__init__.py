"""OpenAI's Chat Completions API, which many other providers serve too."""
