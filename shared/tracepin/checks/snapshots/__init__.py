"""Compares a result with its snapshot. It does no input or output."""
