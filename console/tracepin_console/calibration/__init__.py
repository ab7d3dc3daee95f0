"""Measures how well a judge agrees with pairs of answers that people have labelled."""
