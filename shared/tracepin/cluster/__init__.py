"""What a cluster's processes share beside `tracepin.queues`: triggers, rate limits' state, logs and metrics."""
