"""Executors and agents on other machines. Redis only carries messages, and may lose them at any time."""
