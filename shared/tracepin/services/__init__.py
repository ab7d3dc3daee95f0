"""The operations that use the store: import, pin, refresh, accept, review and erase."""
