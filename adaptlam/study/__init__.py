"""A matrix of jobs from one file, and the tables and figures that sum them up."""
