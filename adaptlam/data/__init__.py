"""Datasets: their form in memory, checks, splits and file formats."""
