"""The HTTP server of `tracepin serve`."""
