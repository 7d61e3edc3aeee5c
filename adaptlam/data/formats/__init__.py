"""One reader for each format. `io` chooses among them by content."""
