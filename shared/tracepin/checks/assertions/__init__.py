"""What `must` and `should` ask of an answer. Pure."""
