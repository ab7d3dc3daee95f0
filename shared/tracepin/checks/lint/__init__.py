"""What `tracepin lint` can say of prompts and tools without sending them. Pure."""
