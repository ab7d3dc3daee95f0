"""`tracepin init`: the files that a project starts with."""
