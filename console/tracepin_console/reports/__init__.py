"""Renders reports and listings for the terminal, files, web pages and webhooks."""
