"""Experts for five Procgen games. They read the hidden state and plan on it."""
