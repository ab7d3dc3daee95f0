"""Collects case files and suite files as tests."""
