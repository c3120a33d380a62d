"""Imports other trackers' tasks. Their text becomes descriptions, never commands."""
