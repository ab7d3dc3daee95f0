"""Read logs, spans and exports as traces. Nothing here uses the store."""
