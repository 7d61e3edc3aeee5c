"""Models of the target's rewards and moves."""
