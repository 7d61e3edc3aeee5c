"""Crashes, full disks and load, for real and on loopback (Linux). docs/clusters.md has them."""
