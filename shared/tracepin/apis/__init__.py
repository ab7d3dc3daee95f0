"""One adapter for each provider API. They convert bodies and read headers, and send nothing."""
