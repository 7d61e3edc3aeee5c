"""Networks whose parameters have the members as their first axis, and their input scaling."""
