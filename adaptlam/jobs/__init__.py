"""The jobs. Each of `predict`, `train` and `tune` reads top to bottom in its own file.

A stage writes one record into the run directory, and is skipped when that record is there.
"""
