"""This package holds the value types and text helpers that every layer uses."""
