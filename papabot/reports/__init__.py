"""This package builds read-only reports about the board."""
