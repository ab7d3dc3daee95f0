"""Blocks that people write in `tracepin.yaml` and in case files. `tracepin.config` puts them together."""
