"""Offline RL algorithms, each written for K members at once."""
