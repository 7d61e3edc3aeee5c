"""Learning from past jobs: their history, and the model that calibrates Corollary 2 with it."""
