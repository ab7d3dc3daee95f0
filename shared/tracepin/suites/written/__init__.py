"""Cases that people write, in YAML or CSV: from the file to a stored suite."""
