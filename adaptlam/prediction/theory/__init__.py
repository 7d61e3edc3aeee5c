"""The formulas of arXiv 2408.12136 as printed. docs/theory.md says where they do not hold."""
