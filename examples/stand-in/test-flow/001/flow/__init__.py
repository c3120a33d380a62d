"""A small package, built one task at a time."""

__version__ = "0.1.0"
