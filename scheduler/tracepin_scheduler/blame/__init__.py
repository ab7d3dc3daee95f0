"""Finds which edits of a change matter, for `blame` and for `suite show --mutate`."""
