"""The demo, and the simulated agent and provider that tests and benchmarks use too."""
