"""Recorded conversations: their schema, their turns, and how files become them."""
