"""The jobs. Each of `predict`, `train`, `tune`, `assess` and `collect` has its own file.

A stage writes one record into the run directory, and is skipped when that record is there.
"""
