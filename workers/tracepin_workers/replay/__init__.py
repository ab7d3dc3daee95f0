"""Replay one case on one model, with its tool calls answered from the recording or from stubs."""
