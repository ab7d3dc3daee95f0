"""Find keys and personal data, and make their pseudonyms. `traces/redaction.py` applies them to a trace."""
