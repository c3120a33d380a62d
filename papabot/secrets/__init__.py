"""Finds the secrets of this machine and its projects, and keeps them out of text."""
