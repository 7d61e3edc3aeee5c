"""The stages of a job, in order."""
