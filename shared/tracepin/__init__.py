"""A regression gate for LLM apps and agents."""
