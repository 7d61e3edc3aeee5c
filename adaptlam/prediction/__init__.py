"""Predicting λ* from the two datasets, with no environment and no search."""
