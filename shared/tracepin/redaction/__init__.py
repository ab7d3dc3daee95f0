"""Replace keys and personal data with pseudonyms. `redactor.py` is the place to start."""
