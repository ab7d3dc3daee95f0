"""Pinned cases: what a case is, and how a suite is drawn and changed."""
