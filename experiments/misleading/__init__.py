"""Logs that invite a wrong verdict, on a process whose true returns can be simulated."""
