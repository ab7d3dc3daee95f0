"""How one replay is compared with its reference. Pure."""
