"""The types that every other layer shares. They use no network and no database."""
