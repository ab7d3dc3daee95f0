"""A result against its snapshot. Pure."""
