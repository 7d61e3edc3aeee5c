"""Showing a finished run: an HTML page, its figures and a terminal summary."""
