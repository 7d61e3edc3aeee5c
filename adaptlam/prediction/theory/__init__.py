"""The formulas of arXiv 2408.12136 as printed. docs/methods.md says where they fail."""
