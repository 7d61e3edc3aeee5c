"""Building Gymnasium environments."""
