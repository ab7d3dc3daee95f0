"""The `snapshot` fixture."""
