"""How good the verdicts are, on the plants. Nothing in adaptlam was tuned on them."""
