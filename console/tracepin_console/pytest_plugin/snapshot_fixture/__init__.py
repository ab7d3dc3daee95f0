"""What the `snapshots` plugin loads once a test asks for its fixture."""
