"""Prompt caching: how each API marks a prefix, and what the marks are expected to save."""
