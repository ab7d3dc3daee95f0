"""Runs a user's agent where it can touch nothing real.

`process.py` starts `child.py` in a scratch copy of the project. The child imports the agent behind the guards of
`namespaces.py` and `hooks.py`, and forks once for each replay. The guards stop accidents, not hostile code.
"""
