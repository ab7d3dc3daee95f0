"""Plain types, which import nothing else of tracepin."""
