"""What the `snapshots` plugin loads once a test asks for its fixture."""

UPDATE_FLAG = "--tracepin-update"
WRITTEN = "tracepin snapshot written"  # a section of the test's report
