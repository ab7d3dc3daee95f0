"""One limiter for each provider, shared by every worker, every run and the judge."""
