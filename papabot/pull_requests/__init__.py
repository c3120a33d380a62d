"""Keeps groups and their pull requests in step with the forge."""
