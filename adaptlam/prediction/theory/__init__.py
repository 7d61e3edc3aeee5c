"""The formulas of arXiv 2408.12136 as printed. docs/prediction.md says where they fail."""
