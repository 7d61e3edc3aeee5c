"""Recording datasets from environments."""
