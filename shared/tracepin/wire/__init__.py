"""Provider APIs to and from chat shape. Pure."""
