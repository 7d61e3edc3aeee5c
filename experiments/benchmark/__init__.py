"""Families of tasks with known λ curves, on which estimators and tuners are scored."""
