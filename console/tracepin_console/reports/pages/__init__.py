"""HTML, for the web app and for the report in one file. Nothing here reads the database."""
