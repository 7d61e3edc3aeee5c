"""MuJoCo robots with changed gravity or joints. See docs/results.md."""
