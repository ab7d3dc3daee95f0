"""The pytest plugins. Every pytest run loads `cases` and `snapshots`, so those two import the rest only on use."""

UPDATE_FLAG = "--tracepin-update"
WRITTEN = "tracepin snapshot written"  # a section of the test's report
