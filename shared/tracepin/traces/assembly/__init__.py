"""Join the records of spans into traces. `tracepin.services.assemble` does so through the store."""
