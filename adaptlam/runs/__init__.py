"""What a job stores: its records, the run directory, and the storage beneath it."""
