"""What a cluster's processes share: queues, triggers, the state of rate limits, logs and metrics."""
