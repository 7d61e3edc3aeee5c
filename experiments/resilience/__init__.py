"""Crashes, full disks and load, for real and on loopback (Linux). docs/results.md has them."""
