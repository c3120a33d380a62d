"""Value types and text helpers that every layer uses."""
