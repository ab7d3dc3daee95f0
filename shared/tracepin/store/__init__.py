"""All SQL, for SQLite and Postgres alike. Each query takes an open connection."""
