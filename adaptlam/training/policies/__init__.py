"""Trained policies, their file format and their export."""
