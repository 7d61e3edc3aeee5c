"""MuJoCo robots with changed gravity or joints. See docs/robots.md."""
