"""Which judge is configured, and which a suite is held to. What it is asked is in `checks.rubric`."""
