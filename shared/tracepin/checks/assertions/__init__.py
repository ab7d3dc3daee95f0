"""The checks behind `must` and `should` assertions. They do no input or output."""
