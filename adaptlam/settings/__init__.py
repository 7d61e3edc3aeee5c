"""A job's settings, and the files that hold them."""
