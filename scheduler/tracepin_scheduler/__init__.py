"""Decides what runs: rounds, chords, the reconciler and triggers. It holds no key and calls no provider."""
