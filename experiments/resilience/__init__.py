"""Crashes, full disks and load, for real and on loopback (Linux). docs/resilience.md has them."""
