"""Searching a value in [0, 1], and settings beside it, on Ray Tune. It knows nothing of RL.

Internal to adaptlam. Import the modules that need Ray only after `cluster` has set it up.
"""
