"""The user's own agent as an arm. Every agent is an HTTP target; a Python function is hosted as one."""
