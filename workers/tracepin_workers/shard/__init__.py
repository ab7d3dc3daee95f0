"""Run one shard: replay its jobs, check their assertions, keep to the budget, and store the results."""
