"""The job service: an HTTP API and a page over Ray Jobs, and its client."""
