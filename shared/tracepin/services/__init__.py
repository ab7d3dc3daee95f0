"""Work that needs the store."""
