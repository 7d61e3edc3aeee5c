"""Searching one scalar in [0, 1] on Ray Tune. Internal to adaptlam, and free of RL.

Only `trainable` and `search` import Ray when loaded, so `cluster` can set it up first.
"""
